"""A version's nearest-neighbour index."""

from .index import Index

__all__ = ["Index"]
