"""Saving a network as safetensors, and restoring it from that file and the manifest's schema."""

from typing import Any, cast

import orjson
import safetensors.torch
import torch
from pydantic import ValidationError

from ...api.errors import BrokenBundle
from ...data.schema import Schema
from ...models.manifest import Manifest, Target
from ..features import CodesKind, date_layout
from ..hub.encoder import HubEncoder
from ..latent_model import LatentModel
from ..methods import METHODS
from ..network import Network
from ..trainer.checkpoints import safetensors_metadata

_BLUEPRINT = "blueprint"


def save(network: Network) -> bytes:
    """The network's tensors, with a blueprint in the metadata from which `restore` builds it."""
    # Cloned, because safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: tensor.clone().contiguous() for name, tensor in network.state_dict().items()}
    blueprint = _blueprint(network.method) | {"table_heads": network.table is not None}
    return safetensors.torch.save(tensors, {_BLUEPRINT: orjson.dumps(blueprint).decode()})


def restore(content: bytes, manifest: Manifest) -> Network:
    """Build the network of `manifest`, and load the `content` of its weights file into it."""
    blueprint = orjson.loads(safetensors_metadata(content)[_BLUEPRINT])
    tensors = safetensors.torch.load(content)
    mismatch = BrokenBundle(
        f"The weights of {manifest.reference} do not fit this release's network; train it with --fresh."
    )
    try:
        with torch.random.fork_rng(devices=[]):  # building draws initial weights
            network = Network(_build(blueprint, manifest.data_schema), blueprint["table_heads"])
    except (KeyError, ValidationError) as error:
        raise mismatch from error
    for name, module in network.named_modules():
        # Format 1 lacks these buffers. With the values that they are built with, a module acts as it did.
        for buffer in getattr(module, "added_buffers", ()):
            tensors.setdefault(f"{name}.{buffer}", module.get_buffer(buffer))
    own = network.state_dict(keep_vars=True)
    if own.keys() != tensors.keys():
        raise mismatch
    for name, tensor in tensors.items():
        own[name].data = tensor  # not copied in place, since a buffer takes its shape and type from the fit
    return network.eval()


def source_of(method: LatentModel) -> LatentModel | None:
    """The copy that `method` holds of the model that it was made from."""
    return cast(LatentModel, method.kind.source) if isinstance(method.kind, CodesKind) else method.source


def _blueprint(method: LatentModel) -> dict[str, Any]:
    """The class, options and sizes of `method`, and the same of its source."""
    if isinstance(method, HubEncoder):
        return {"hub": method.description}
    source = source_of(method)
    return {
        "method": next(name for name, known in METHODS.items() if type(method) is known),
        "options": method.options.model_dump(),
        "classes": method.classes,
        "dates": date_layout(method.kind),
        "targets": [target.model_dump() for target in method.targets.columns],
        "source": source and _blueprint(source),
    }


def _build(blueprint: dict[str, Any], schema: Schema) -> LatentModel:
    if "hub" in blueprint:
        return cast(LatentModel, HubEncoder(blueprint["hub"], schema))
    method_type = METHODS[blueprint["method"]]
    source = blueprint["source"] and _build(blueprint["source"], schema)
    targets = tuple(map(Target.model_validate, blueprint["targets"]))
    context = method_type.make_context(schema, source, blueprint.get("dates", "numbers"))  # as in format 1
    context = context._replace(classes=blueprint["classes"], targets=targets)
    return method_type(method_type.Options.model_validate(blueprint["options"]), context)
