"""Loading a backbone from the hub or a folder. Only its settings and safetensors are read, and no code."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from ...api.errors import InvalidInput, InvalidOption, NotFound, quoted
from ...data.readers.dataset import Dataset
from ..layers.backbones import count_cost
from .encoder import Geometry, HubEncoder, Preprocessor, require_transformers

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_SETTINGS = ("config.json", "preprocessor_config.json")
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "model-*.safetensors")
_NOT_STORED = ("_name_or_path", "id2label", "label2id", "auto_map", "attn_implementation")
_TOLERANCE = 1.0  # levels of 255, on average, between the processor's pixels and ours


def fetch(backbone: str, side: int | None, dataset: Dataset) -> HubEncoder:
    """Load `backbone` as an encoder of the images of `dataset`, and check that it runs on them."""
    schema = dataset.schema
    assert schema.kind == "image"
    if schema.channels > 4:
        raise InvalidInput(
            f"A backbone takes grey or colour images, and these have {schema.channels} channels."
        )
    require_transformers()
    folder, revision = _download(backbone)
    network, processor, is_pooled = _load(backbone, folder)
    _check_processor(backbone, processor)
    config = json.loads(network.config.to_json_string(use_diff=False))
    description = {
        "name": backbone,
        "revision": revision,
        "config": {key: value for key, value in config.items() if key not in _NOT_STORED},
        "geometry": Geometry.of(_settings(processor), schema.height, schema.image_width, side),
        "pooled": is_pooled,
    }
    description = json.loads(json.dumps(description))  # as it will be read back
    encoder = HubEncoder(description, schema, network)
    encoder.kind.fit(torch.as_tensor(dataset.values))
    try:
        with torch.no_grad(), count_cost(network) as costs:
            codes = encoder.compute(torch.zeros(1, schema.width))
    except (RuntimeError, ValueError, AttributeError) as error:
        fix = "give a larger side, or leave it out" if side else "name a plain image backbone"
        raise InvalidOption(
            f"{quoted(backbone)} cannot encode these images ({_cause(error)}); {fix}."
        ) from error
    description |= {"code_size": codes.shape[1], "cost": sum(costs)}
    return encoder


def _download(backbone: str) -> tuple[Path, str | None]:
    """The backbone's folder, downloaded if need be, and for a model of the hub its commit."""
    if (folder := Path(backbone).expanduser()).is_dir():
        return folder, None
    if not _HUB_NAME.fullmatch(backbone):
        raise NotFound(
            f"There is no folder {quoted(backbone, 200)}; give a folder, or a name as OWNER/MODEL."
        )
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(backbone, allow_patterns=[*_SETTINGS, *_WEIGHTS]))
    except Exception as error:  # the client's errors and its transport's share no narrower base
        raise NotFound(
            f"The backbone {quoted(backbone)} is no folder and could not be downloaded ({_cause(error)}); "
            "check its name and the network, or give a folder that holds it."
        ) from error
    return folder, folder.name


def _load(backbone: str, folder: Path) -> tuple[Any, Any, bool]:
    """The network, its processor, and whether the weights include the network's pooling layer."""
    absent = [file for file in _SETTINGS if not (folder / file).is_file()]
    if absent or not any(any(folder.glob(pattern)) for pattern in _WEIGHTS):
        raise InvalidOption(
            f"The backbone {quoted(backbone, 200)} has no {absent[0] if absent else _WEIGHTS[0]}; name "
            "an image model that transformers has saved as safetensors. Pickled weights are never read."
        )
    from transformers import AutoImageProcessor, AutoModel
    from transformers.utils import logging

    safe_options: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # it lists the weights of a classifier that an encoder has no use for
    try:
        processor = AutoImageProcessor.from_pretrained(folder, backend="pil", **safe_options)
        network, report = AutoModel.from_pretrained(
            folder,
            use_safetensors=True,
            dtype=torch.float32,
            attn_implementation="eager",  # the settings could name a kernel to download
            output_loading_info=True,
            **safe_options,
        )
    except Exception as error:  # a damaged file or an unknown architecture can raise anything
        raise InvalidOption(
            f"The backbone {quoted(backbone, 200)} cannot be loaded ({_cause(error)}); name one that "
            "transformers itself defines. A model's own code is never run."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
    missing = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))
    if missing or network.main_input_name != "pixel_values":
        flaw = f"lacks the weights {quoted(missing[0])}" if missing else "does not read images alone"
        raise InvalidOption(f"The backbone {quoted(backbone, 200)} {flaw}; name a plain image backbone.")
    return network, processor, not report["missing_keys"]


def _settings(processor: Any) -> dict[str, Any]:
    return json.loads(processor.to_json_string())


def _check_processor(backbone: str, processor: Any) -> None:
    """Refuse a processor with a step that `Preprocessor` lacks, since the codes would be quietly wrong."""
    image = np.random.default_rng(0).integers(256, size=(37, 50, 3), dtype=np.uint8)
    theirs = processor(Image.fromarray(image), return_tensors="pt")["pixel_values"]
    try:
        own = Preprocessor(Geometry.of(_settings(processor), *image.shape[:2]), *image.shape[:2])
        ours = own(torch.from_numpy(image).permute(2, 0, 1)[None].float())
        is_same = ours.shape == theirs.shape and ((ours - theirs) / own.gain).abs().mean() < _TOLERANCE
    except (KeyError, ValueError):
        is_same = False
    if not is_same:
        raise InvalidOption(
            f"The image processor of {quoted(backbone, 200)} does more than resize, crop and normalise, "
            "so it cannot go into a graph; name another backbone."
        )


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:160].rstrip(".") or type(error).__name__
