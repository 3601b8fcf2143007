"""Every registered method retrains as a drop-in, whether or not it has code of its own for that."""

from copy import deepcopy
from functools import cache

import numpy as np
import pandas as pd
import pytest

from latentry.metrics.embeddings import mean_cosine_similarity
from latentry.training.export.graphs import export
from latentry.training.export.parity import check_parity
from latentry.training.methods import METHODS, Method
from latentry.training.methods.rbm import OneLayerOptions
from latentry.training.teacher import Teacher
from support.versions import Version

PLACES = np.random.default_rng(0).normal(0, 5, (4, 6))
KINDS = np.array(["b", "c", "d", "a"])  # the late one sorts first, and must still take the last index


def table(groups, count, seed):
    """Rows from these `groups`, each of which has its own place and category."""
    random = np.random.default_rng(seed)
    group = random.choice(groups, count)
    frame = pd.DataFrame(PLACES[group] + random.normal(size=(count, 6))).add_prefix("x")
    frame.insert(2, "kind", KINDS[group])
    return frame.assign(side=random.choice(["left", "right"], count, p=[0.9, 0.1]))


BEFORE, AFTER = table([0, 1, 2], 600, 1), table([0, 1, 2, 3], 800, 2)


SOURCES = {"distill": "pca", "tangent-classifier": "contractive-ae"}  # of other derived methods, it is ae


def brief(method):
    """Options for a short fit of a narrow network."""
    fields = method.Options.model_fields
    if "backbone" not in fields:
        return {"epochs": 20} if "epochs" in fields else {}
    is_sized_otherwise = method.uses_source != "never" or issubclass(method.Options, OneLayerOptions)
    return {"epochs": 20, "batch_size": 128} | ({} if is_sized_otherwise else {"hidden": [64, 64]})


@cache
def sources(method):
    """Two versions of the model that a derived one is made from, which is retrained first."""
    old = Version(BEFORE, method, clusters=3, **brief(METHODS[method]))
    return old, old.then(AFTER)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(name, marks=pytest.mark.xdist_group(f"retraining-{name}"))
        for name, method in METHODS.items()
        if "table" in method.data
    ],
)
def versions(request):
    """The first knows three groups. The second is trained on other rows, among which is a fourth."""
    method = METHODS[request.param]
    made_from = (
        sources(SOURCES.get(request.param, "ae")) if request.param in SOURCES or method.needs_source else ()
    )
    if method.uses_source == "as teacher":
        first, second = (Teacher(version.fit.network) for version in made_from)
        old = Version(BEFORE, request.param, teacher=first, epochs=5, generated=4000)
        return old, old.then(AFTER, teacher=second, clusters="auto")
    options = brief(method) | ({"epochs": 40} if request.param == "masked-ae" else {})
    before, after = BEFORE, AFTER
    if method.uses_labels == "always":
        before, after = (rows.assign(outcome=rows.kind) for rows in (before, after))
        options["label"] = ["outcome"]
    if "privileged" in method.Options.model_fields:
        before, after = (rows.assign(hint=rows.x0 + rows.x1) for rows in (before, after))
        options["privileged"] = "hint"
    first, second = [deepcopy(version.method) for version in made_from] or (None, None)
    old = Version(before, request.param, clusters=3, teacher=first, **options)
    return old, old.then(after, teacher=second)


def need_a_decoder(versions):
    """Skip the test unless the method decodes."""
    if not versions[0].method.decodes:
        pytest.skip("it has no decoder")


def test_old_rows_keep_their_clusters_and_codes(versions):
    (old, new), rows = versions, table([0, 1, 2], 500, 3)
    assert np.mean(old.clusters(rows) == new.clusters(rows)) >= 0.98
    assert mean_cosine_similarity(old.codes(rows), new.codes(rows)) >= 0.95


def test_a_new_group_gets_a_new_number(versions):
    old, new = versions
    assert np.mean(new.clusters(table([3], 200, 4)) >= 3) >= 0.95
    assert new.fit.metrics["clusters"] > old.fit.metrics["clusters"] == 3


def test_a_new_group_and_its_category_are_learned(versions):
    need_a_decoder(versions)
    (_, new), rows = versions, table([3], 200, 4)
    assert np.mean(new.frame(new.ask("reconstruct", "outputs", rows)).kind == "a") >= 0.9
    before, after = (version.ask("reconstruct", "errors", rows).mean() for version in versions)
    assert after < 0.2 * before


def test_anomaly_scores_keep_their_meaning(versions):
    need_a_decoder(versions)
    (old, new), rows = versions, table([0, 1, 2, 3], 2000, 5)
    assert np.mean(old.ask("reconstruct", "anomaly_scores", rows[rows.kind == "a"]) > 1) > 0.9
    assert np.mean(new.ask("reconstruct", "anomaly_scores", rows) > 1) < 0.06
    assert np.mean(new.ask("reconstruct", "anomaly_scores", rows.assign(x0=rows.x0 + 60)) > 1) > 0.9


def test_codes_that_were_stored_before_still_decode_to_their_rows(versions):
    need_a_decoder(versions)
    (old, new), rows = versions, table([0, 1, 2], 200, 6)
    # Not all: a map has only so many nodes, and the new group is a quarter of the rows.
    assert np.mean(new.frame(new.decode(old.codes(rows))).kind == rows.kind) >= 0.75


def test_a_methods_own_way_to_retrain_reaches_its_graphs(versions):
    _, new = versions
    if type(new.method).refit is Method.refit:
        pytest.skip("its graphs differ from a first fit's only in their weights")
    check_parity(new.fit.network, export(new.fit.network), new.fit.held_out)
