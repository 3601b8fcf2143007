"""A model of ratings: how well it guesses hidden ones, and what it would suggest to a few users."""

import numpy as np

from .. import trials
from ..page.blocks import Finding, Section, Table, doubt, number, trust
from ..page.wording import clipped, counted, figure, listed, named
from ..study import Study

_USERS = 5
_ITEMS = 4
_TRIED_USERS = 1000
_FEWEST_HIDDEN = 20
_BETTER = 0.98  # of the baseline's error; most of a rating's is noise that no model could remove


def ratings(study: Study) -> Section | None:
    if study.schema.kind != "ratings" or not study.serves("denoise"):
        return None
    items, users = study.schema.items, study.rows[:_USERS]

    def best(scores: np.ndarray) -> str:
        order = np.argsort(-scores, kind="stable")[: min(_ITEMS, np.count_nonzero(~np.isnan(scores)))]
        pairs = zip(order.tolist(), scores[order].round(1).tolist(), strict=True)
        return " · ".join(f"{clipped(items[at], 60)}: {figure(score)}" for at, score in pairs)

    unrated = np.where(np.isnan(users), trials.filled(study.engine, users), np.nan)
    rows = [
        [number(f"{np.count_nonzero(~np.isnan(given)):,}"), best(given), best(guesses)]
        for given, guesses in zip(users, unrated, strict=True)
    ]
    table = Table(["Ratings", "Rated highest", "It would suggest"], rows, caption="A few random users.")
    return Section("Ratings", _trial(study), [table])


def tastes(study: Study, members: np.ndarray) -> list[tuple[str, str]]:
    """In words, how a cluster's users rate."""
    assert study.schema.kind == "ratings"
    rated = ~np.isnan(study.rows)
    own = study.rows[members][rated[members]]
    if not len(own):
        return []
    means = f"with a mean of {figure(own.mean())}, against {figure(study.rows[rated].mean())} for all users"
    statements = [(f"They give {counted(round(len(own) / len(members)), 'rating')} each", means)]
    lead = rated[members].mean(0) - rated.mean(0)
    if items := [named(study.schema.items[at]) for at in np.argsort(-lead)[:3] if lead[at] > 0]:
        statements.append((f"They rate {listed(items)} more often than others do", ""))
    return statements


def _trial(study: Study) -> list[Finding]:
    found = trials.rating_errors(study.engine, study.affordable(_TRIED_USERS), np.random.default_rng(0))
    if found["ratings"] < _FEWEST_HIDDEN:
        return []
    errors = f"{found['rmse']:.3f}, against {found['baseline']:.3f}"
    evidence = f"On {found['ratings']:,} hidden ratings, its root mean square error is {errors}."
    if found["rmse"] < _BETTER * found["baseline"]:
        return [trust("It guesses a user's ratings better than that user's mean does.", evidence)]
    return [doubt("It guesses a user's ratings no better than that user's mean does.", evidence)]
