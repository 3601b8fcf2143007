"""A pretrained backbone as an encoder, with its image preprocessing in a form that a graph can hold."""

import inspect
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ...api.extras import require_extra
from ...data.schema import Schema
from ..features import Cells, kind_of

_BATCH_ROWS = 16
_WARPED_FROM = 384  # ConvNeXt's processor, which ResNets use too, crops only at smaller sides


class HubEncoder(nn.Module):
    """A Hugging Face network with its preprocessing, and as much of a `LatentModel` as a source needs.

    `description` and the weights are enough to build it again. It caches codes, since each may take a tenth
    of a second, and the heads, the metrics and a retrain all encode the same rows.
    """

    def __init__(self, description: dict[str, Any], schema: Schema, network: nn.Module | None = None) -> None:
        super().__init__()
        self.kind = kind_of(schema)
        assert self.kind.shape is not None
        self.description = description
        # The name `preparation` is part of the stored weights' keys.
        self.preparation = Preprocessor(Geometry(*description["geometry"]), *self.kind.shape[:2])
        self.network = network or _untrained(description["config"])
        # Some transformers must be told that an image has another size than they were trained on.
        parameters = inspect.signature(self.network.forward).parameters
        self._extras = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in parameters else {}
        self._cache: dict[bytes, Tensor] = {}
        self.eval()

    @property
    def code_size(self) -> int:
        return self.description["code_size"]

    @property
    def cost(self) -> int:
        """Multiply-adds for an image."""
        return self.description["cost"]

    def train(self, mode: bool = True) -> "HubEncoder":
        """Even while it is fine-tuned, its batch norms keep their statistics."""
        return super().train(False)

    def clear_cache(self) -> None:
        """Forget the cached codes. Call it when the weights have changed."""
        self._cache.clear()

    def encode(self, cells: Cells) -> Tensor:
        """The images' codes, from the cache unless it is being fine-tuned or traced."""
        features = cells.features
        if torch.is_grad_enabled() and next(self.network.parameters()).requires_grad:
            self.clear_cache()
            return self.compute(features)
        if torch.jit.is_tracing():  # pyright: ignore[reportPrivateImportUsage]
            return self.compute(features)
        keys = [blake2b(row, digest_size=16).digest() for row in features.detach().cpu().contiguous().numpy()]
        new = list({key: at for at, key in enumerate(keys) if key not in self._cache}.values())
        for start in range(0, len(new), _BATCH_ROWS):
            batch = new[start : start + _BATCH_ROWS]
            codes = self.compute(features[batch]).detach().float().cpu()
            self._cache.update(zip((keys[at] for at in batch), codes, strict=True))
        return torch.stack([self._cache[key] for key in keys]).to(features.device)

    def compute(self, features: Tensor) -> Tensor:
        """The backbone's pooled output, or where it has none its first token or its map's mean."""
        shape, black = self.kind.shape, self.kind.black_features(features[:1])
        assert shape is not None and black is not None
        pixels = ((features - black) * 255).reshape(-1, *shape).permute(0, 3, 1, 2)
        # As Pillow makes colour images: grey is repeated, and a channel of opacity is dropped.
        prepared = self.preparation(pixels[:, : 3 if shape[2] >= 3 else 1])
        output = self.network(pixel_values=prepared, **self._extras)
        if self.description["pooled"] and getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        states = output.last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.mean((2, 3))


def backbone_in(model: nn.Module | None) -> HubEncoder | None:
    """The pretrained backbone, if any, that the codes of `model` come through."""
    return model and next((part for part in model.modules() if isinstance(part, HubEncoder)), None)


def require_transformers() -> None:
    """Raise an error that names the extra to install, unless transformers is there."""
    require_extra("hub", "A pretrained backbone")


def _untrained(config: dict[str, Any]) -> nn.Module:
    require_transformers()
    from transformers import AutoConfig, AutoModel

    return AutoModel.from_config(
        AutoConfig.for_model(**config), trust_remote_code=False, attn_implementation="eager"
    )


class Geometry(NamedTuple):
    """The sizes to which an image is resized and centre-cropped, and how each channel is then scaled."""

    resized: tuple[int, int]  # height and width
    cropped: tuple[int, int]
    resample: int  # Pillow's number for the filter
    gain: tuple[float, ...]  # for each channel, on pixels from 0 to 255
    offset: tuple[float, ...]

    @classmethod
    def of(cls, processor: dict[str, Any], height: int, width: int, side: int | None = None) -> Self:
        """Read a processor's settings. With `side`, all sizes are scaled so that the crop has that side."""
        size, crop = processor.get("size") or {}, processor.get("crop_size") or {}
        edge, share = size.get("shortest_edge"), processor.get("crop_pct")
        cropped = (crop["height"], crop["width"]) if processor.get("do_center_crop") else None
        if not processor.get("do_resize"):
            resized = (height, width)
        elif not edge:
            resized = (size["height"], size["width"])
        elif share and edge >= _WARPED_FROM:
            resized = (edge, edge)
        else:
            cropped, edge = ((edge, edge), int(edge / share)) if share else (cropped, edge)
            resized = tuple(int(edge * length / min(height, width)) for length in (height, width))
        cropped = cropped or resized
        zoom = side / min(cropped) if side else 1
        mean, std = 0, 1
        if processor.get("do_normalize"):
            mean, std = processor["image_mean"], processor["image_std"]
        rescale = processor["rescale_factor"] if processor.get("do_rescale") else 1
        return cls(
            (round(resized[0] * zoom), round(resized[1] * zoom)),
            (round(cropped[0] * zoom), round(cropped[1] * zoom)),
            int(processor.get("resample", Image.Resampling.BILINEAR)),
            tuple((rescale / np.broadcast_to(std, 3)).tolist()),
            tuple((-np.broadcast_to(mean, 3) / std).tolist()),
        )


class Preprocessor(nn.Module):
    """Applies a `Geometry` to images of one size by two matrix products, and gives Pillow's pixels."""

    def __init__(self, geometry: Geometry, height: int, width: int) -> None:
        super().__init__()
        sides = zip((height, width), geometry.resized, geometry.cropped, strict=True)
        down, across = (_resampling_matrix(*lengths, geometry.resample) for lengths in sides)
        self.down = nn.Buffer(down)  # (cropped height, height)
        self.across = nn.Buffer(across.T.contiguous())  # (width, cropped width)
        self.gain = nn.Buffer(torch.tensor(geometry.gain)[:, None, None])
        self.offset = nn.Buffer(torch.tensor(geometry.offset)[:, None, None])

    def forward(self, pixels: Tensor) -> Tensor:
        """`(rows, 1 or 3, H, W)` from 0 to 255, to `(rows, 3, *cropped)`."""
        # Pillow resizes across and then down, and rounds in between. A transformer is sensitive to that.
        return _round(self.down @ _round(_round(pixels) @ self.across)) * self.gain + self.offset


def _round(pixels: Tensor) -> Tensor:
    return (pixels + 0.5).floor().clamp(0, 255)


def _resampling_matrix(length: int, resized: int, cropped: int, resample: int) -> Tensor:
    """`(cropped, length)`: Pillow's own weights, found by resizing an identity matrix."""
    weights = Image.fromarray(np.eye(length, dtype=np.float32)).resize((length, resized), resample)
    start = (resized - cropped) // 2
    return torch.from_numpy(np.array(weights.crop((0, start, length, start + cropped))))
