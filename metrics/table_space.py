"""Old names, until their importers move."""

from . import tables

TableSpace = tables.TableScaler
