"""A network as safetensors, and back. With the manifest's schema, the file is all that is needed."""

from typing import Any

import orjson
import safetensors.torch
import torch

from ..models.manifest import WEIGHTS, Manifest, Target
from ..models.schema import Schema
from ..models.store import Store
from .checkpoints import metadata_of
from .kinds import Codes
from .methods import METHODS, Method
from .network import Network

_BLUEPRINT = "blueprint"


def save(network: Network) -> bytes:
    # Cloned, because safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: tensor.clone().contiguous() for name, tensor in network.state_dict().items()}
    return safetensors.torch.save(tensors, {_BLUEPRINT: orjson.dumps(_blueprint(network.method)).decode()})


def load(store: Store, manifest: Manifest) -> Network:
    content = store.read(manifest, WEIGHTS)
    with torch.random.fork_rng(devices=[]):  # building draws first weights
        network = Network(_build(orjson.loads(metadata_of(content)[_BLUEPRINT]), manifest.data_schema))
    own = network.state_dict(keep_vars=True)
    for name, tensor in safetensors.torch.load(content).items():
        own[name].data = tensor  # not a copy into place: a buffer takes its shape and type from the fit
    return network.eval()


def _blueprint(method: Method) -> dict[str, Any]:
    """What builds `method` again, and before it the models of its chain."""
    source = method.source or (method.kind.source if isinstance(method.kind, Codes) else None)
    return {
        "method": next(name for name, sort in METHODS.items() if type(method) is sort),
        "options": method.options.model_dump(),
        "classes": method.classes,
        "targets": [target.model_dump() for target in method.targets.columns],
        "source": source and _blueprint(source),
    }


def _build(blueprint: dict[str, Any], schema: Schema) -> Method:
    sort = METHODS[blueprint["method"]]
    source = blueprint["source"] and _build(blueprint["source"], schema)
    targets = tuple(map(Target.model_validate, blueprint["targets"]))
    setting = sort.setting(schema, source)._replace(classes=blueprint["classes"], targets=targets)
    return sort(sort.Options.model_validate(blueprint["options"]), setting)
