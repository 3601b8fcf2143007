"""Old names, until their importers move."""

from . import context

DEFAULT_SECONDS = context.DEFAULT_SECONDS
