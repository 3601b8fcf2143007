"""The parts that methods are built from: backbones, layers, losses and solvers."""

import inspect

import torch
from torch import nn


class FittedModule(nn.Module):
    """A module with a buffer for each attribute that its class annotates, empty until fitted or restored.

    The attributes' names are keys of the stored weights, so they cannot change.
    """

    def __init__(self) -> None:
        super().__init__()
        for name in inspect.get_annotations(type(self)):
            self.register_buffer(name, torch.empty(0))
