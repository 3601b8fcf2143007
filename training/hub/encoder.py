"""A pretrained backbone as an encoder. It remembers its codes, as each may take a tenth of a second."""

import inspect
from hashlib import blake2b
from typing import Any

import torch
from torch import Tensor, nn

from ...data.schema import Schema
from ...models.extras import require_extra
from ..features import Cells, kind_of
from .preparation import Geometry, Preparation

_ROWS_AT_ONCE = 16


class HubEncoder(nn.Module):
    """The source of a `pretrained` model, with as much of a `Method` as a source needs.

    With its weights, `description` is all that builds it again. The heads, the metrics and a retrain's anchor
    each ask for codes of the same rows, and need not know what they cost.
    """

    def __init__(self, description: dict[str, Any], schema: Schema, network: nn.Module | None = None) -> None:
        super().__init__()
        self.kind = kind_of(schema)
        assert self.kind.shape is not None
        self.description = description
        self.preparation = Preparation(Geometry(*description["geometry"]), *self.kind.shape[:2])
        self.network = network or _untrained(description["config"])
        # Some transformers must be told that an image has another size than they were trained on.
        takes = inspect.signature(self.network.forward).parameters
        self._extras = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in takes else {}
        self._known: dict[bytes, Tensor] = {}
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

    def forget(self) -> None:
        """To be called when the weights have changed."""
        self._known.clear()

    def encode(self, cells: Cells) -> Tensor:
        features = cells.features
        if torch.is_grad_enabled() and next(self.network.parameters()).requires_grad:
            self.forget()
            return self.compute(features)
        if torch.jit.is_tracing():  # pyright: ignore[reportPrivateImportUsage]
            return self.compute(features)
        keys = [blake2b(row, digest_size=16).digest() for row in features.detach().cpu().contiguous().numpy()]
        new = list({key: at for at, key in enumerate(keys) if key not in self._known}.values())
        for start in range(0, len(new), _ROWS_AT_ONCE):
            places = new[start : start + _ROWS_AT_ONCE]
            codes = self.compute(features[places]).detach().float().cpu()
            self._known.update(zip((keys[at] for at in places), codes, strict=True))
        return torch.stack([self._known[key] for key in keys]).to(features.device)

    def compute(self, features: Tensor) -> Tensor:
        """The backbone's pooled output, or where it has none its first token or its map's mean."""
        shape, black = self.kind.shape, self.kind.zeros(features[:1])
        assert shape is not None and black is not None
        pixels = ((features - black) * 255).reshape(-1, *shape).permute(0, 3, 1, 2)
        # As Pillow makes colour images: grey is repeated, and a channel of opacity is dropped.
        prepared = self.preparation(pixels[:, : 3 if shape[2] >= 3 else 1])
        answer = self.network(pixel_values=prepared, **self._extras)
        if self.description["pooled"] and getattr(answer, "pooler_output", None) is not None:
            return answer.pooler_output.flatten(1)
        states = answer.last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.mean((2, 3))


def backbone_in(method: nn.Module) -> HubEncoder | None:
    """The pretrained backbone, if any, that the codes of `method` come through."""
    return next((part for part in method.modules() if isinstance(part, HubEncoder)), None)


def require_transformers() -> None:
    require_extra("hub", "A pretrained backbone")


def _untrained(config: dict[str, Any]) -> nn.Module:
    require_transformers()
    from transformers import AutoConfig, AutoModel

    return AutoModel.from_config(
        AutoConfig.for_model(**config), trust_remote_code=False, attn_implementation="eager"
    )
