"""What a row costs to run."""

from .catalogue import DEFAULT_BACKBONE, check_backbone  # noqa: F401

_RATE = 3e10  # multiply-adds that one core does in a second


def affordable(cost: float, seconds: float) -> int:
    """How many rows of `cost` multiply-adds a core runs in about `seconds`, and at least one.

    It is estimated and not timed, so that a seed gives the same model under any load.
    """
    return max(1, int(seconds * _RATE / max(cost, 1)))
