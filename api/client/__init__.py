"""The Python client of a running service."""

from .client import Client
from .remote import RemoteModel

__all__ = ["Client", "RemoteModel"]
