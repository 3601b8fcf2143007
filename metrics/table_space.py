"""Old names, until their importers move."""

from . import tables

TableScaler = tables.TableScaler
