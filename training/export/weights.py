"""A network as safetensors, and back. With the manifest's schema, the file is all that is needed."""

from typing import Any, cast

import orjson
import safetensors.torch
import torch
from pydantic import ValidationError

from ...api.errors import BrokenBundle
from ...data.schema import Schema
from ...models.manifest import Manifest, Target
from ..features import Codes
from ..features.table import Table
from ..heads.table import TableHeads
from ..hub.encoder import HubEncoder
from ..methods import METHODS, Method
from ..network import Network
from ..trainer.checkpoints import metadata_of

_BLUEPRINT = "blueprint"


def save(network: Network) -> bytes:
    # Cloned, because safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: tensor.clone().contiguous() for name, tensor in network.state_dict().items()}
    blueprint = _blueprint(network.method) | {"table_heads": network.table is not None}
    return safetensors.torch.save(tensors, {_BLUEPRINT: orjson.dumps(blueprint).decode()})


def restore(content: bytes, manifest: Manifest) -> Network:
    """The network of `manifest`, from the `content` of its weights."""
    blueprint, tensors = orjson.loads(metadata_of(content)[_BLUEPRINT]), safetensors.torch.load(content)
    misfit = BrokenBundle(
        f"The weights of {manifest.reference} do not fit this release's network; train it with --fresh."
    )
    try:
        with torch.random.fork_rng(devices=[]):  # building draws first weights
            network = Network(method := _build(blueprint, manifest.data_schema))
            if blueprint["table_heads"] and network.table is None and isinstance(method.kind, Table):
                network.table = TableHeads(method.kind, method.classes)  # a student has its teacher's
    except (KeyError, ValidationError) as error:
        raise misfit from error
    own = network.state_dict(keep_vars=True)
    if own.keys() != tensors.keys():
        raise misfit
    for name, tensor in tensors.items():
        own[name].data = tensor  # not a copy into place: a buffer takes its shape and type from the fit
    return network.eval()


def source_of(method: Method) -> Method | None:
    """The copy that `method` holds of the model that it was made from."""
    return method.source or (method.kind.source if isinstance(method.kind, Codes) else None)


def _blueprint(method: Method) -> dict[str, Any]:
    """What builds `method` again, and before it the models of its chain."""
    if isinstance(method, HubEncoder):
        return {"hub": method.description}
    source = source_of(method)
    return {
        "method": next(name for name, sort in METHODS.items() if type(method) is sort),
        "options": method.options.model_dump(),
        "classes": method.classes,
        "targets": [target.model_dump() for target in method.targets.columns],
        "source": source and _blueprint(source),
    }


def _build(blueprint: dict[str, Any], schema: Schema) -> Method:
    if "hub" in blueprint:
        return cast(Method, HubEncoder(blueprint["hub"], schema))
    sort = METHODS[blueprint["method"]]
    source = blueprint["source"] and _build(blueprint["source"], schema)
    targets = tuple(map(Target.model_validate, blueprint["targets"]))
    setting = sort.setting(schema, source)._replace(classes=blueprint["classes"], targets=targets)
    return sort(sort.Options.model_validate(blueprint["options"]), setting)
