"""Training: from data to a stored version. `run.py` has the steps. No other package uses torch."""

import os
from typing import TYPE_CHECKING, Any

from .api import restore, train

if TYPE_CHECKING:
    from .estimator import Encoder

__all__ = ["Encoder", "restore", "train"]

# OpenMP reads this as torch loads. By default its idle threads spin, and when another process, such as
# the service, holds one of the cores, every operation waits out a time slice: a fit takes 20 times as long.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def __getattr__(name: str) -> Any:
    """Import `Encoder` on first use, since it loads scikit-learn."""
    if name != "Encoder":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .estimator import Encoder

    return Encoder
