"""What an index should answer, worked out from a model's own codes."""

import numpy as np


def assert_finds(model, rows, ids, queries=None, k=5):
    """Assert that `model`'s index holds exactly `rows` under `ids`, as a brute-force search shows."""
    queries = rows if queries is None else queries
    codes, asked = (np.asarray(model.encode(each), np.float64) for each in (rows, queries))
    distances = np.linalg.norm(asked[:, None] - codes, axis=2)
    found, place = model.similar(queries, k=k), {id: at for at, id in enumerate(ids)}
    assert model.engine.index.searcher().count == len(place)
    close = {"rtol": 1e-4, "atol": 1e-4}
    np.testing.assert_allclose(np.asarray(found.distances), np.sort(distances)[:, :k], **close)
    named = np.array([[place[id] for id in row] for row in np.asarray(found.ids).tolist()])
    np.testing.assert_allclose(np.asarray(found.distances), np.take_along_axis(distances, named, 1), **close)
