"""Saving a network as safetensors, and restoring it from that file and the manifest's schema."""

from typing import Any, cast

import orjson
import safetensors.torch
import torch
from pydantic import TypeAdapter, ValidationError
from torch import nn

from ...api.errors import BrokenBundle
from ...data.schema import Schema
from ...models.manifest import Manifest, Target
from ..features import CodesKind, date_layout
from ..heads.table import TableHeads
from ..heads.topics import Topics
from ..hub.encoder import HubEncoder
from ..latent_model import LatentModel
from ..methods import METHODS
from ..network import Network
from ..structure.derived import DerivedColumns, HeadColumn
from ..structure.rules import Rule
from ..structure.structure import Structure
from ..trainer.checkpoints import safetensors_metadata

_BLUEPRINT = "blueprint"
_RULES, _HEAD_COLUMNS = TypeAdapter(tuple[Rule, ...]), TypeAdapter(list[HeadColumn])


def save(network: Network) -> bytes:
    """The network's tensors, with a blueprint in the metadata from which `restore` builds it."""
    # A source from format 1 has its added buffers outside its state, and they may have been fitted since.
    state = network.state_dict() | {key: network.get_buffer(key) for key in _added_buffers(network)}
    state = {key: tensor for key, tensor in state.items() if not key.startswith("label_sampler.")}
    # Cloned, because safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: tensor.clone().contiguous() for name, tensor in state.items()}
    blueprint = _blueprint(network.method)
    if network.structure:
        blueprint["rules"] = _RULES.dump_python(network.rules)
    if network.table:
        blueprint["head_columns"] = _HEAD_COLUMNS.dump_python(network.table.columns, mode="json")
    if network.topics:
        blueprint["topics"] = True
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
            network = _build_network(blueprint, manifest.data_schema)
    except (KeyError, ValidationError) as error:
        raise mismatch from error
    if network.had_table_heads:  # they live on in the version's graphs alone
        tensors = {key: tensor for key, tensor in tensors.items() if not key.startswith("table.")}
    for key, (module, name) in _added_buffers(network).items():
        if key not in tensors:  # with the value that it is built with, the module acts as it did in format 1
            module.register_buffer(name, module.get_buffer(name), persistent=False)
    own = network.state_dict(keep_vars=True)
    if own.keys() != tensors.keys():
        raise mismatch
    for name, tensor in tensors.items():
        own[name].data = tensor  # not copied in place, since a buffer takes its shape and type from the fit
    return network.eval()


def _added_buffers(network: Network) -> dict[str, tuple[nn.Module, str]]:
    """By key, the buffers that format 1 lacks. A module lists them in its class's `added_buffers`."""
    return {
        f"{prefix}.{name}".lstrip("."): (module, name)
        for prefix, module in network.named_modules(remove_duplicate=False)
        for name in getattr(module, "added_buffers", ())
    }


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


def _build_network(blueprint: dict[str, Any], schema: Schema) -> Network:
    network = Network(method := _build(blueprint, schema))
    if "rules" in blueprint and schema.kind == "table":
        network.structure = Structure(schema, _RULES.validate_python(blueprint["rules"]))
    if "head_columns" in blueprint:
        network.derived, network.topics = DerivedColumns(), Topics() if "topics" in blueprint else None
        network.table = TableHeads(_HEAD_COLUMNS.validate_python(blueprint["head_columns"]), method.classes)
    network.had_table_heads = blueprint.get("table_heads", False)
    return network


def _build(blueprint: dict[str, Any], schema: Schema) -> LatentModel:
    if "hub" in blueprint:
        return cast(LatentModel, HubEncoder(blueprint["hub"], schema))
    method_type = METHODS[blueprint["method"]]
    source = blueprint["source"] and _build(blueprint["source"], schema)
    targets = tuple(map(Target.model_validate, blueprint["targets"]))
    context = method_type.make_context(schema, source, blueprint.get("dates", "numbers"))  # as in format 1
    context = context._replace(classes=blueprint["classes"], targets=targets)
    return method_type(method_type.Options.model_validate(blueprint["options"]), context)
