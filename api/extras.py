"""Whether the packages of an optional extra are installed. Nothing is imported to find out."""

from importlib.util import find_spec

from .errors import SetupError

_MODULES = {
    "cpu": ("onnxruntime", "obstore", "fastapi"),
    "train": ("torch", "onnx", "sklearn"),
    "hub": ("transformers",),
}


def has_extra(extra: str) -> bool:
    """Whether an extra's packages can be imported."""
    return all(map(find_spec, _MODULES[extra]))


def require_extra(extra: str, work: str, otherwise: str = "") -> None:
    """Raise `SetupError` if an extra is absent. `work` begins the message, and `otherwise` ends it."""
    if not has_extra(extra):
        raise SetupError(f"{work} needs more packages; install Latentry with the {extra} extra{otherwise}.")
