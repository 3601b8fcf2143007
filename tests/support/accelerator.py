"""A second device, played by the CPU, which notes each call that CUDA would refuse for mixing devices."""

import traceback
from weakref import WeakSet

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cpu", 1)
_CPU = torch.device("cpu")
_INDEXING = ("__getitem__", "__setitem__")  # which take indices from the CPU
_CROSSING = ("copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "backward")


class Accelerator(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.held, self.faults = WeakSet(), set()

    def holds(self, tensor):
        return tensor.untyped_storage() in self.held

    def __torch_function__(self, call, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, call.__name__
        if name == "__get__" and call.__self__.__name__ == "device":
            return DEVICE if self.holds(args[0]) else _CPU
        if name == "__get__" and call.__self__.__name__ == "is_cuda":
            return self.holds(args[0])
        if name in ("to", "cpu"):
            return self._moved(call, args, kwargs)
        if name == "_parse_to":
            return call(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        is_there = any(map(self.holds, tensors))
        checked = tensors
        if name in _INDEXING and self.holds(args[0]):
            checked = [value for value in args[2:] if isinstance(value, torch.Tensor)]
        is_mixed = is_there and any(own.ndim and not self.holds(own) for own in checked)
        if (is_mixed and name not in _CROSSING) or (is_there and name in ("numpy", "__array__")):
            place = next(
                at for at in reversed(traceback.extract_stack()[:-1]) if "/torch/" not in at.filename
            )
            self.faults.add(f"{place.filename}:{place.lineno}: {name}")
        if kwargs.get("device") is not None:
            is_there, kwargs = kwargs["device"] == DEVICE, kwargs | {"device": _CPU}
        result = call(*args, **kwargs)
        if is_there and name not in _CROSSING:
            self.held.update(own.untyped_storage() for own in tree_leaves(result) if torch.is_tensor(own))
        return result

    def _moved(self, call, args, kwargs):
        tensor, *others = args
        goes = self.holds(tensor) and call.__name__ == "to"
        for other in (*others, *kwargs.values()):
            if isinstance(other, torch.Tensor):
                goes = self.holds(other)
            elif isinstance(other, torch.device | str):
                goes = other == DEVICE
        result = call(*(_CPU if isinstance(own, torch.device) else own for own in args), **kwargs)
        result = result if goes == self.holds(tensor) else result.clone()
        if goes:
            self.held.add(result.untyped_storage())
        return result
