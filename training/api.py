"""The Python functions `train` and `restore`. They import torch only when they are called."""

import os
from typing import TYPE_CHECKING, Any

from ..api.names import DEFAULT_STORE

if TYPE_CHECKING:
    from ..models.store import Store
    from .network import Network
    from .progress import Progress
    from .run import Outcome

_LIST_FIELDS = ("label", "ignore", "na", "rule", "no_rule")  # of `Recipe`; one item needs no list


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
    from ..api.extras import require_extra
    from ..models.recipe import Recipe

    require_extra("train", "Training")
    from .run import run_training

    fields = {key: settings.pop(key) for key in (*Recipe.model_fields, "from") if key in settings}
    fields |= {key: [fields[key]] for key in _LIST_FIELDS if isinstance(fields.get(key), str)}
    recipe = Recipe.parse({**fields, "method": method, "options": fields.get("options", {}) | settings})
    return run_training(data, name, recipe, _open_store(store), progress=progress)


def restore(store: "Store | str | os.PathLike[str]", model: str) -> "Network":
    """`name` or `name@3` as a torch module. Its `run(graph, feeds)` computes what that ONNX graph does.

    A default table model of 0.1.0 comes without its imputer, sampler and anomaly detector.
    """
    from .stored import StoredVersion

    return StoredVersion.of(_open_store(store), model).network()


def _open_store(store: "Store | str | os.PathLike[str]") -> "Store":
    from ..models.store import Store

    return store if isinstance(store, Store) else Store(store)
