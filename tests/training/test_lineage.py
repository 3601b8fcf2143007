"""Models from models in a store: they stand alone, tell where they came from, and retrain."""

import numpy as np
import pytest

from latentry.api.errors import InvalidInput, InvalidOption, NotFound
from latentry.cli.main import run
from latentry.models import Store
from latentry.models.copying import copy_version
from latentry.models.manifest import TEACHER_WEIGHTS, WEIGHTS
from latentry.models.recipe import Recipe
from latentry.training import train
from latentry.training.export.quantize import quantize
from latentry.training.progress import SilentProgress
from latentry.training.run import run_training
from latentry.training.trainer import loop
from support import samples

pytestmark = pytest.mark.xdist_group("lineage")

ROWS, LATER = samples.customers(300), samples.customers(300, seed=1)
FRESH = samples.customers(100, seed=2)
STUDENT = {"method": "distill", "generated": 700, "epochs": 30, "learning_rate": 0.01}


@pytest.fixture
def store(tmp_path, base):
    """A store of its own, with a copy of the model `base`."""
    store = Store(tmp_path / "store")
    copy_version(base, "base", store)
    return store


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """A store with a small simclr model named `base`."""
    store = Store(tmp_path_factory.mktemp("base"))
    train(
        ROWS,
        "base",
        method="simclr",
        label="region",
        hidden=[32],
        latent=8,
        clusters=3,
        epochs=10,
        store=store,
    )
    return store


def test_a_model_outlives_its_sources_tells_of_them_and_still_retrains(store, capsys):
    train(ROWS, "axes", method="pca", source="base", latent=3, clusters=3, store=store)
    train(
        ROWS.groupby("region").head(1), "few", method="few-shot", source="axes", label="region", store=store
    )
    before = store.load("few").predict(FRESH).predictions
    for name in ("base", "axes"):
        store.delete(name)

    assert store.load("few").predict(FRESH).predictions.equals(before)
    assert (before.region == FRESH.region).mean() > 0.9
    assert run(["show", "few", "--store", store.objects.location]) == 0
    shown = capsys.readouterr().out.partition("Made from\n")[2].splitlines()
    assert [line.split()[:2] for line in shown[:2]] == [["axes@1", "pca"], ["base@1", "simclr"]]

    outcome = train(LATER.groupby("region").head(1), "few", store=store)
    assert outcome.promoted, outcome.reason
    assert store.manifest("few").lineage == store.manifest("few@1").lineage


def test_a_student_takes_its_teachers_name_and_a_retrain_teaches_it_again(store, tmp_path):
    codes = store.load("base").encode(FRESH)
    student = train(ROWS, "base", source="base", store=store, **STUDENT)
    assert student.promoted, student.reason

    # Here the teacher's own version is absent, as it is once it has been pruned.
    copy_version(store, "base", other := Store(tmp_path / "other"))
    outcome = train(LATER, "base", store=other, seed=1)
    assert (outcome.promoted, outcome.version, outcome.method) == (True, 3, "distill"), outcome.reason
    teacher, served = other.manifest("base@2"), other.manifest("base")
    assert (teacher.method, served.source, served.options["generated"]) == ("simclr", "base@2", 700)
    assert other.describe("base@2")["verdict"]["outcome"] == "teacher"
    assert teacher.fingerprint == served.fingerprint != store.manifest("base@1").fingerprint
    assert np.square(other.load("base").encode(FRESH) - codes).mean(axis=None) < 0.1 * codes.var().mean()

    back = train(LATER, "base", method="simclr", store=other)
    assert back.promoted, back.reason


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_a_job_that_died_after_storing_its_teacher_distils_that_teacher(store, is_overtaken):
    train(ROWS, "base", source="base", store=store, **STUDENT)

    def attempt(seed, on_publish):
        class Watching(SilentProgress):
            """Progress that calls `on_publish` before each publication."""

            def update(self, stage, *_):
                if stage == "publish":
                    on_publish()

        return run_training(LATER, "base", Recipe(seed=seed), store, job="job", progress=Watching())

    def die_once_the_teacher_is_stored():
        if store.versions("base") == [1, 2, 3]:
            raise KeyboardInterrupt

    def store_another_teacher():
        if store.versions("base") == [1, 2]:
            with pytest.raises(KeyboardInterrupt):
                attempt(1, die_once_the_teacher_is_stored)

    if not is_overtaken:
        store_another_teacher()
    assert attempt(2, store_another_teacher).version == 4
    teacher, student = store.manifest("base@3"), store.manifest("base@4")
    assert (student.source, teacher.recipe.seed) == ("base@3", 1)
    assert store.read(student, TEACHER_WEIGHTS) == store.read(teacher, WEIGHTS)


def test_a_student_that_has_not_learned_is_not_promoted(store):
    outcome = train(
        ROWS, "base", source="base", store=store, **STUDENT | {"epochs": 0.1, "learning_rate": 1e-5}
    )
    assert not outcome.promoted and "keep their cluster" in outcome.reason


def test_a_predictor_learns_a_new_class_and_is_refused_for_exchanged_ones(store):
    options = {"method": "transfer", "source": "base", "label": "region", "epochs": 30, "store": store}
    train(ROWS[ROWS.region != "north"], "head", **options)
    grown = train(LATER, "head", store=store, promote="auto")
    assert grown.promoted, grown.reason
    assert store.manifest("head").targets[0].classes == ("south", "west", "north")
    exchanged = train(LATER.replace({"region": {"south": "west", "west": "south"}}), "head", store=store)
    assert not exchanged.promoted and "clearly worse" in exchanged.reason
    with pytest.raises(InvalidOption, match="lacks the label 'region'"):
        train(LATER.drop(columns="region"), "head", store=store)


def test_int8_is_measured_on_predictions_and_extends_the_lineage(tmp_path):
    store, options = Store(tmp_path), {"hidden": [128, 128], "epochs": 15, "clusters": 2}
    train(ROWS, "two", method="multitask", label=["region", "spend"], store=store, **options)
    made = quantize(store, "two", 0.1)
    assert made.metrics["int8"]["errors"]["predict_classes"] == 0
    assert 0 < made.metrics["int8"]["errors"]["predict_numbers"] < 0.05
    assert [(link.model, link.method) for link in made.lineage] == [("two@1", "multitask")]


@pytest.mark.parametrize(
    ("data", "settings", "error", "message"),
    [
        (samples.digits(20), {}, InvalidInput, "does not fit base@1"),
        (ROWS.drop(columns="age"), {}, InvalidInput, "does not fit base@1.*'age'"),
        (ROWS, {"label": "regoin"}, InvalidOption, "did you mean 'region'"),
        (ROWS.drop(columns="region"), {"label": []}, InvalidOption, "--label"),
        (ROWS, {"label": "plan"}, InvalidOption, "'plan' is an input of base@1"),
        (ROWS.assign(region="north"), {}, InvalidInput, "only the value 'north'"),
        (ROWS, {"source": "bsae"}, NotFound, "did you mean 'base'"),
        (ROWS, {"source": "facebook/dinov2-small"}, InvalidOption, "first store it with --method pretrained"),
        (ROWS, {"method": "pretrained", "source": None}, InvalidOption, "cannot learn from tables"),
        (ROWS, {"method": "lupi", "source": None}, InvalidOption, "--set privileged="),
        (
            ROWS,
            {"method": "lupi", "source": None, "privileged": "spnd"},
            InvalidOption,
            "did you mean 'spend'",
        ),
        (ROWS, {"method": "lupi", "source": None, "privileged": ["region"]}, InvalidOption, "both the label"),
        (ROWS, {"method": "lupi", "source": None, "privileged": "age,id"}, InvalidOption, "column 'id' is"),
    ],
)
def test_what_cannot_work_is_refused_before_training(base, monkeypatch, data, settings, error, message):
    monkeypatch.delattr(loop.Trainer, "schedule")
    with pytest.raises(error, match=message):
        train(
            data,
            "other",
            store=base,
            **{"method": "transfer", "source": "base", "label": "region"} | settings,
        )


def test_privileged_columns_of_any_kind_are_nowhere_in_the_served_schema(tmp_path):
    store = Store(tmp_path)
    hidden = ["plan", "spend", "joined"]
    outcome = train(ROWS, "m", method="lupi", label="region", privileged=hidden, epochs=15, store=store)
    model = store.load("m")
    assert [column["name"] for column in outcome.columns] == ["age", "active", "clock"]
    assert not any(name in model.schema.model_dump_json(exclude={"file_order"}) for name in hidden)
    assert outcome.metrics["teacher"]["region"]["accuracy"] > 0.9
    assert (model.predict(FRESH[["age", "active", "clock"]]).predictions.region == FRESH.region).mean() > 0.9
