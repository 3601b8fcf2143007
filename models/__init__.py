"""What is stored and how it runs: schema, readers, store and ONNX Runtime. No torch and no web."""

from .store import Store

__all__ = ["Store"]
