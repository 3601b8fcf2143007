"""Old names, until their importers move."""

from . import context

SECONDS = context.DEFAULT_SECONDS
