"""Whether the packages of an optional extra are installed. Nothing is imported to find out."""

from importlib.util import find_spec

from ..api.errors import SetupError

_MODULES = {"train": ("torch", "onnx", "sklearn"), "hub": ("transformers",)}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def require_extra(extra: str, work: str, otherwise: str = "") -> None:
    """`work` begins the error's sentence, and `otherwise` ends it with another way out."""
    if not has_extra(extra):
        raise SetupError(f"{work} needs more packages; install Latentry with the {extra} extra{otherwise}.")
