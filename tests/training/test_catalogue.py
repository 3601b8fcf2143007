"""The catalogue refuses what training would."""

import subprocess
import sys

import numpy as np
import pytest

from latentry.api.errors import InvalidOption
from latentry.models.catalogue import check_method, methods_serving
from latentry.training.methods import METHODS


def test_options_are_checked_without_torch():
    script = (
        "import sys; from latentry.models.catalogue import check_method; import latentry.training;"
        "check_method('ae', {'latent': '4'}); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_default_method_is_named_first():
    assert methods_serving("generate", "image")[0] == "denoising-ae"


@pytest.mark.parametrize(
    ("method", "option", "given", "typed"),
    [
        ("ae", "latent", "16", 16),
        ("ae", "latent", np.int64(16), 16),
        ("ae", "latent", "auto", "auto"),
        ("ae", "hidden", "512,256", [512, 256]),
        ("ae", "hidden", "64", [64]),
        ("ae", "hidden", 64, [64]),
        ("ae", "hidden", (64, 32), [64, 32]),
        ("ae", "tied", "True", True),
        ("ae", "learning_rate", "1e-3", 0.001),
        ("pca", "latent", "0.95", 0.95),
        ("pca", "latent", "1.0", 1.0),
        ("pca", "latent", "1", 1),
        ("ae", "latent", 1.0, 1),
        ("som", "grid", "20x10", [20, 10]),
        ("vae", "condition", "2024", "2024"),
    ],
)
def test_text_becomes_the_options_type(method, option, given, typed):
    checked = check_method(method, {option: given})
    assert repr(checked) == repr({option: typed})
    assert getattr(METHODS[method].Options.model_validate(checked), option) == typed


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("kmean", {}, "did you mean 'kmeans'"),
        ("ae", {"latnet": 3}, "did you mean 'latent'"),
        (None, {"latnet": 3}, "did you mean 'latent'"),
        (None, {"grid": "20"}, "'grid' cannot be '20'"),
        ("ae", {"latent": "0"}, "whole number from 1"),
        ("ae", {"latent": 2.5}, "whole number"),
        ("ae", {"latent": True}, "whole number"),
        ("ae", {"epochs": "nan"}, "a number above 0"),
        ("ae", {"hidden": "64,,32"}, "each a whole number"),
        ("som", {"grid": "20"}, "2 values"),
        ("som", {"topology": "hex"}, "rectangular, hexagonal"),
        ("distill", {"generated": -1}, "from 0"),
    ],
)
def test_a_bad_method_or_option_is_refused_with_the_fix(method, options, message):
    with pytest.raises(InvalidOption, match=message):
        check_method(method, options)


def test_without_a_method_any_methods_options_pass_since_a_retrain_inherits_its_own():
    assert check_method(None, {"grid": "4x4"}) == {"grid": [4, 4]}
