"""Pretrained backbones, as far as they are known without torch: which a job may name, and what they cost."""

from collections.abc import Collection, Mapping
from typing import Any

from ..api.errors import Forbidden, quoted

DEFAULT_BACKBONE = "facebook/dinov2-small"

_RATE = 3e10  # multiply-adds that one core does in a second


def affordable(cost: float, seconds: float) -> int:
    """How many rows of `cost` multiply-adds a core gets through in about `seconds`, and at least one.

    It is reckoned and not timed, so that a seed gives the same model under any load.
    """
    return max(1, int(seconds * _RATE / max(cost, 1)))


def check_backbone(method: str | None, options: Mapping[str, Any], allowed: Collection[str]) -> None:
    """Refuse a job that would download, or read from the worker's disk, what the operator has not listed."""
    backbone = options.get("backbone", DEFAULT_BACKBONE)
    if method == "pretrained" and backbone not in list(allowed):
        choices = f"name {' or '.join(allowed)}, or " if allowed else ""
        raise Forbidden(
            f"This service does not allow the backbone {quoted(backbone)}; {choices}ask its operator to "
            "add it to --backbones."
        )
