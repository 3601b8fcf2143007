"""Stored models and running them: the manifest, the store, ONNX Runtime and the engine. No torch, no web."""

from .store import Store

__all__ = ["Store"]
