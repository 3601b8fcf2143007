"""See `api/extras.py`."""

from ..api.extras import require_extra

__all__ = ["require_extra"]
