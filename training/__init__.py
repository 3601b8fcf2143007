"""Data in, stored version out. The only package that uses torch, which loads on the first call."""

import os
from typing import TYPE_CHECKING, Any

from ..api.names import DEFAULT_STORE

if TYPE_CHECKING:
    from ..models.store import Store
    from .estimator import Encoder
    from .network import Network
    from .progress import Progress
    from .run import Outcome

__all__ = ["Encoder", "restore", "train"]

# OpenMP reads this as torch loads. By default its idle threads spin, and when another process, such as
# the service, holds one of the cores, every operation waits out a time slice: a fit takes 20 times as long.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

_LISTS = ("label", "ignore", "na")


def train(
    data: Any,
    name: str,
    *,
    method: str | None = None,
    store: "Store | str | os.PathLike[str]" = DEFAULT_STORE,
    progress: "Progress | None" = None,
    **settings: Any,
) -> "Outcome":
    """Train the next version of `name` on a path, an array or a data frame.

    Keywords that are fields of `Recipe`, such as `seed`, `label` and `source`, say how to run. The rest
    are the method's options:

        train("customers.csv", name="customers", method="vae", latent=8, ignore="id")
    """
    from ..models.extras import require_extra
    from ..models.recipe import Recipe

    require_extra("train", "Training")
    from .run import run_training

    fields = {key: settings.pop(key) for key in (*Recipe.model_fields, "from") if key in settings}
    fields |= {key: [fields[key]] for key in _LISTS if isinstance(fields.get(key), str)}
    recipe = Recipe.parse({**fields, "method": method, "options": fields.get("options", {}) | settings})
    return run_training(data, name, recipe, _opened(store), progress=progress)


def restore(store: "Store | str | os.PathLike[str]", model: str) -> "Network":
    """`name` or `name@3` as a torch module. Its `run(graph, feeds)` computes what that ONNX graph does."""
    from .stored import Stored

    return Stored.of(_opened(store), model).network()


def __getattr__(name: str) -> Any:
    """`Encoder` loads on first use, as it loads scikit-learn."""
    if name != "Encoder":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .estimator import Encoder

    return Encoder


def _opened(store: "Store | str | os.PathLike[str]") -> "Store":
    from ..models.store import Store

    return store if isinstance(store, Store) else Store(store)
