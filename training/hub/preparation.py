"""What a backbone's image processor does, as two matrix products that a graph can hold."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

_WARPED_FROM = 384  # ConvNeXt's processor, which ResNets use too, crops only at smaller sides


class Geometry(NamedTuple):
    """An image is resized, its middle is cut out, and each channel is scaled."""

    resized: tuple[int, int]  # height and width
    cropped: tuple[int, int]
    resample: int  # Pillow's number for the filter
    gain: tuple[float, ...]  # for each channel, on pixels from 0 to 255
    offset: tuple[float, ...]

    @classmethod
    def of(cls, processor: dict[str, Any], height: int, width: int, side: int | None = None) -> Self:
        """From a processor's settings. With `side`, every size is scaled so that the result has that side."""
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
        mean, spread = 0, 1
        if processor.get("do_normalize"):
            mean, spread = processor["image_mean"], processor["image_std"]
        gain = (processor["rescale_factor"] if processor.get("do_rescale") else 1) / np.broadcast_to(
            spread, 3
        )
        return cls(
            (round(resized[0] * zoom), round(resized[1] * zoom)),
            (round(cropped[0] * zoom), round(cropped[1] * zoom)),
            int(processor.get("resample", Image.Resampling.BILINEAR)),
            tuple(gain.tolist()),
            tuple((-np.broadcast_to(mean, 3) / spread).tolist()),
        )


class Preparation(nn.Module):
    down: Tensor  # (cropped height, height)
    across: Tensor  # (width, cropped width)
    gain: Tensor
    offset: Tensor

    def __init__(self, geometry: Geometry, height: int, width: int) -> None:
        super().__init__()
        sides = zip((height, width), geometry.resized, geometry.cropped, strict=True)
        down, across = (_resampling(*lengths, geometry.resample) for lengths in sides)
        self.register_buffer("down", down)
        self.register_buffer("across", across.T.contiguous())
        self.register_buffer("gain", torch.tensor(geometry.gain)[:, None, None])
        self.register_buffer("offset", torch.tensor(geometry.offset)[:, None, None])

    def forward(self, pixels: Tensor) -> Tensor:
        """`(rows, 1 or 3, H, W)` from 0 to 255, to `(rows, 3, *cropped)`."""
        # Pillow goes across and then down, and keeps bytes in between. A transformer notices the difference.
        return _bytes(self.down @ _bytes(_bytes(pixels) @ self.across)) * self.gain + self.offset


def _bytes(pixels: Tensor) -> Tensor:
    return (pixels + 0.5).floor().clamp(0, 255)


def _resampling(length: int, resized: int, cropped: int, resample: int) -> Tensor:
    """`(cropped, length)`: Pillow's own weights, read from what it makes of an identity matrix."""
    weights = Image.fromarray(np.eye(length, dtype=np.float32)).resize((length, resized), resample)
    start = (resized - cropped) // 2
    return torch.from_numpy(np.array(weights.crop((0, start, length, start + cropped))))
