"""A fake accelerator on the CPU, for testing device placement without a GPU."""

import traceback
from weakref import WeakSet

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cpu", 1)
_CPU = torch.device("cpu")
_INDEXING = ("__getitem__", "__setitem__")  # which take indices from the CPU
_CROSS_DEVICE = ("copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "backward")


class FakeAccelerator(TorchFunctionMode):
    """Tracks which tensors are on `DEVICE`, and adds to `faults` each call that CUDA would refuse."""

    def __init__(self):
        super().__init__()
        self.held, self.faults = WeakSet(), set()

    def holds(self, tensor):
        """Whether `tensor` is on the fake device."""
        return tensor.untyped_storage() in self.held

    def __torch_function__(self, call, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, call.__name__
        if name == "__get__" and call.__self__.__name__ == "device":
            return DEVICE if self.holds(args[0]) else _CPU
        if name == "__get__" and call.__self__.__name__ == "is_cuda":
            return self.holds(args[0])
        if name in ("to", "cpu"):
            return self._move(call, args, kwargs)
        if name == "_parse_to":
            return call(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        on_device = any(map(self.holds, tensors))
        checked = tensors
        if name in _INDEXING and self.holds(args[0]):
            checked = [value for value in args[2:] if isinstance(value, torch.Tensor)]
        is_mixed = on_device and any(leaf.ndim and not self.holds(leaf) for leaf in checked)
        if (is_mixed and name not in _CROSS_DEVICE) or (on_device and name in ("numpy", "__array__")):
            frame = next(
                at for at in reversed(traceback.extract_stack()[:-1]) if "/torch/" not in at.filename
            )
            self.faults.add(f"{frame.filename}:{frame.lineno}: {name}")
        if kwargs.get("device") is not None:
            on_device, kwargs = kwargs["device"] == DEVICE, kwargs | {"device": _CPU}
        result = call(*args, **kwargs)
        if on_device and name not in _CROSS_DEVICE:
            self.held.update(leaf.untyped_storage() for leaf in tree_leaves(result) if torch.is_tensor(leaf))
        return result

    def _move(self, call, args, kwargs):
        """Run `to` or `cpu`, copying the tensor if it changes device."""
        tensor, *others = args
        to_device = self.holds(tensor) and call.__name__ == "to"
        for other in (*others, *kwargs.values()):
            if isinstance(other, torch.Tensor):
                to_device = self.holds(other)
            elif isinstance(other, torch.device | str):
                to_device = other == DEVICE
        result = call(*(_CPU if isinstance(leaf, torch.device) else leaf for leaf in args), **kwargs)
        result = result if to_device == self.holds(tensor) else result.clone()
        if to_device:
            self.held.add(result.untyped_storage())
        return result
