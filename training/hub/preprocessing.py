"""A backbone's image preprocessing (resize, crop, normalise) as two matrix products that a graph can hold."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

_WARPED_FROM = 384  # ConvNeXt's processor, which ResNets use too, crops only at smaller sides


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
    """Applies a `Geometry` to images of one size, and gives the same pixels as Pillow."""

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
