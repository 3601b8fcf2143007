"""A version of format 1 that has learned an identifier never gives it out, nor does any made from it."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from latentry.api.errors import InvalidInput, InvalidOption
from latentry.data.readers.training_set import load_dataset
from latentry.models import Store
from latentry.models.manifest import HELD_OUT
from latentry.reports.evaluation import evaluate
from latentry.training import train
from support import messages
from support.reports import checked_report
from support.service import running_service
from support.stores import bundle_file, republish

pytestmark = pytest.mark.xdist_group("withholding")

KINDS = {"email": "category", "c2": "integer"}


def visits(rows=500):
    """Forty people who each come several times. `c2` is a personal number, and `clock` a Unix time."""
    random = np.random.default_rng(0)
    numbers, who = random.integers(200_000_000, 590_000_000, 40), random.integers(40, size=rows)
    return pd.DataFrame(
        {
            "email": [f"user{at}@example.com" for at in who],
            "c2": numbers[who],
            "age": 20 + 30 * (who % 2) + who // 4,
            "plan": np.array(["free", "pro"])[who % 2],
            "cost": (40 + 100 * (who % 2) + random.normal(0, 5, rows)).round(2),
            "clock": 1_700_000_000 + 10**7 * (who % 2) + random.integers(10**6, size=rows),
        }
    )


VISITS = visits()
ROW = VISITS.head(1).to_dict("records")[0]
BLANKED = ROW | dict.fromkeys(KINDS)


def assert_no_identifier(text):
    assert "@example.com" not in text and not any(str(number) in text for number in set(VISITS.c2))


@pytest.fixture(scope="module")
def old_store(tmp_path_factory):
    """`visits` is as 0.1.0 trained it, with no --kind. `asked` has the same columns, kept with --kind."""
    store = Store(tmp_path_factory.mktemp("old"))
    train(VISITS, "trained", store=store, kind=KINDS, epochs=20)
    trained = store.manifest("trained")
    old = {"format": 1, "data_schema": trained.data_schema.without_real_cells()}
    republish(store, "trained", name="asked", **old)
    republish(store, "trained", name="visits", recipe=trained.recipe.model_copy(update={"kind": {}}), **old)
    for name in ("asked", "visits"):
        store.promote(name, 1)
    return store


@pytest.fixture
def store(old_store, tmp_path):
    return Store(shutil.copytree(old_store.objects.location, tmp_path / "store"))


def assert_withheld(store, name):
    model = store.load(name)
    codes = model.encode([ROW])
    for answer in (model.generate(count=30), model.generate(inputs=[ROW]), model.generate(codes=codes)):
        assert all(row["email"] is row["c2"] is None and row["age"] for row in answer.outputs)
    stranger = ROW | {"email": "user1@example.org", "c2": 123456789}
    for answer in (
        model.denoise([BLANKED, ROW, stranger]),
        model.denoise([BLANKED, ROW, stranger], only_missing=True),
        model.reconstruct([BLANKED, ROW, stranger]),
    ):
        assert [(row["email"], row["c2"]) for row in answer.outputs] == [
            (row["email"], row["c2"]) for row in (BLANKED, ROW, stranger)
        ]
        assert not answer.warnings
        assert not {"email", "c2"} & {name for names in answer.get("changed", ()) for name in names}
    assert_no_identifier(json.dumps(store.describe(name)))
    assert_no_identifier(checked_report(store, name).body.text)


def test_only_the_identifiers_are_withheld_and_only_if_not_asked_for(old_store):
    assert_withheld(old_store, "visits")
    old, asked = old_store.load("visits"), old_store.load("asked")
    assert old.engine.schema.withheld.keys() == KINDS.keys()
    assert asked.generate(count=1).outputs[0]["email"] in set(VISITS.email)
    np.testing.assert_array_equal(old.encode([ROW]), asked.encode([ROW]))


def test_no_interface_gives_one(old_store):
    with running_service(old_store.objects.location) as service:
        for _ in range(3):  # later requests take the fast path
            for accept in ("application/json", "text/csv"):
                for path, body in (("/generate", {"count": 9}), ("/denoise", {"inputs": [BLANKED]})):
                    reply = service.http.post(
                        path, json={"model": "visits", **body}, headers={"accept": accept}
                    )
                    assert_no_identifier(reply.raise_for_status().text)
        for path in ("/models/visits", "/models/visits/report", "/models/visits/map"):
            assert_no_identifier(service.http.get(path).raise_for_status().text)
        rows = service.http.post("/models/visits/map/rows", json={"rows": [0, 1, 2]})
        assert_no_identifier(rows.raise_for_status().text)
        body = {"inputs": [], "parameters": {"operation": "generate", "count": 9}}
        assert_no_identifier(service.http.post("/v2/models/visits/infer", json=body).raise_for_status().text)
        reply = service.grpc.Generate(messages.request("visits", count=2))
        assert [(row["email"], row["c2"]) for row in messages.fields(reply)["outputs"]] == [(None, None)] * 2
    assert old_store.manifest("visits").data_schema.example()["email"] is None


def test_a_retrain_takes_the_columns_and_ignores_them(store):
    outcome = train(
        VISITS.assign(c2=VISITS.c2.astype(str).mask(VISITS.index == 3, "refused")), "visits", store=store
    )

    assert outcome.promoted, outcome.reason
    assert_withheld(store, "visits")
    manifest, model = store.manifest("visits"), store.load("visits")
    assert_no_identifier(manifest.model_dump_json())
    assert manifest.metrics["copies"]["distance_ratio"] < 10
    np.testing.assert_array_equal(*(model.reconstruct([row]).anomaly_scores for row in (ROW, BLANKED)))
    dataset = load_dataset(VISITS, schema=model.engine.schema)
    json.dumps(evaluate(store, model.engine, dataset), allow_nan=False)


def test_a_student_withholds_them_as_does_its_retrained_teacher(store):
    train(VISITS, "visits", store=store, method="distill", source="visits", epochs=2, promote="always")
    train(VISITS, "visits", store=store, promote="always")
    assert_withheld(store, "visits@3")
    assert_withheld(store, "visits@4")


def test_kind_in_a_retrain_has_one_learned_again(store):
    train(VISITS, "visits", store=store, kind={"email": "category"}, epochs=2, promote="always")
    model = store.load("visits")
    assert model.denoise([ROW | {"email": None}]).outputs[0]["email"] in set(VISITS.email)
    assert model.generate(count=1).outputs[0]["email"] is None  # each address has one holder of `c2`


def test_the_baseline_tells_if_the_held_out_rows_are_damaged(store):
    bundle_file(store, "visits", HELD_OUT).write_bytes(b"")
    assert store.manifest("visits").data_schema.withheld.keys() == KINDS.keys()


def test_a_wrong_condition_is_not_answered_with_a_real_identifier(tmp_path):
    train(VISITS.drop(columns="c2"), "m", store=Store(tmp_path), method="vae", condition="email", epochs=1)
    with pytest.raises(InvalidOption, match="not listed") as raised:
        Store(tmp_path).load("m").generate(condition="user1@example.org")
    assert_no_identifier(str(raised.value))


def test_an_identifier_is_never_a_reason_and_cannot_be_given(old_store):
    model, strangers = old_store.load("visits"), [ROW | {"email": "new@example.org", "c2": 1}, BLANKED, ROW]
    reasons = model.score(strangers, explain=True).reasons
    assert all(reasons) and KINDS.keys().isdisjoint(each["column"] for row in reasons for each in row)
    assert old_store.load("asked").score(strangers, explain=True).reasons[0][0]["column"] in KINDS
    with pytest.raises(InvalidInput, match="'email' is withheld") as refusal:
        model.generate(given={"email": "user1@example.org"})
    assert_no_identifier(str(refusal.value))
