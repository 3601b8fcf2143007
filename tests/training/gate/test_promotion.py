"""The gate on stored versions: the changes that would break callers, and a race with another promotion."""

import shutil

import pytest

from latentry.models.store import Store
from latentry.training.gate.decision import run_gate
from support.stores import republish


@pytest.fixture
def store(shop, tmp_path):
    """A store of its own, in which shop@1 is promoted."""
    return Store(shutil.copytree(shop[0], tmp_path / "store"))


def republished(store, recipe=None, **changes):
    """shop@1's files as a new version, with a changed manifest."""
    recipe = store.manifest("shop@1").recipe.model_copy(update=recipe or {})
    return republish(store, "shop@1", recipe=recipe, **changes)


@pytest.mark.parametrize(
    ("recipe", "changes", "promoted", "reason"),
    [
        ({}, {}, True, "keeps that version's columns"),
        ({"promote": "never"}, {}, False, "--promote never"),
        ({"fresh": True}, {}, False, "afresh"),
        ({"fresh": True, "promote": "always"}, {}, True, "--promote always"),
        ({}, {"method": "vae"}, False, "vae and not ae"),
        (
            {},
            {"operations": ("encode", "reconstruct", "score", "cluster", "denoise")},
            False,
            "cannot generate",
        ),
        ({}, {"condition": None}, False, "every class of 'group'"),
    ],
)
def test_the_gate_protects_callers(store, recipe, changes, promoted, reason):
    verdict = run_gate(store, republished(store, recipe, **changes))
    assert verdict.promoted == promoted
    assert reason in verdict.reason
    assert store.promotion("shop").version == (2 if promoted else 1)


def test_the_gate_refuses_other_columns_and_another_code_size(store):
    manifest = store.manifest("shop")
    schema = manifest.data_schema.model_copy(update={"columns": manifest.data_schema.columns[::-1]})
    assert "other columns" in run_gate(store, republished(store, data_schema=schema)).reason
    encode = manifest.graphs["encode"]
    wider = encode.model_copy(update={"outputs": (encode.outputs[0].model_copy(update={"shape": (9,)}),)})
    assert "9 numbers and not 3" in run_gate(store, republished(store, graphs={"encode": wider})).reason


def test_the_gate_judges_again_when_another_promotion_comes_first(store, monkeypatch):
    rival, ours, real = republished(store, method="vae"), republished(store), store.promote_after

    def overtaken(*args):
        store.promote("shop", rival.version)
        return real(*args)

    monkeypatch.setattr(store, "promote_after", overtaken)
    assert "ae and not vae" in run_gate(store, ours).reason
    assert store.promotion("shop").version == rival.version
