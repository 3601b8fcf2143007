"""Synthetic ratings."""

import numpy as np
import pandas as pd


def ratings(users=range(240), items=range(60), share=0.4):
    """Whole-star ratings in MovieLens' columns. A pair has the same rating, or none, in every call."""
    random = np.random.default_rng(0)
    user_factors, item_factors = random.normal(size=(500, 3)), random.normal(size=(100, 3))
    stars = (
        3.2
        + 0.4 * (user_factors[:, :1] + item_factors[:, 0])
        + 0.6 * user_factors[:, 1:] @ item_factors[:, 1:].T
    )
    stars = (stars + 0.4 * random.normal(size=stars.shape)).round().clip(1, 5)
    user, item = np.nonzero(random.random(stars.shape) < share)
    lines = pd.DataFrame(
        {"userId": user, "movieId": item, "rating": stars[user, item], "timestamp": 10**9 + 97 * user + item}
    )
    return lines[lines.userId.isin(users) & lines.movieId.isin(items)].reset_index(drop=True)


def by_user(lines):
    """Each user's `{item: rating}`, in order of appearance."""
    users = lines.groupby("userId", sort=False)
    return [dict(zip(rated.movieId.astype(str), rated.rating, strict=True)) for _, rated in users]
