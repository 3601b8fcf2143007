"""Checkpoints of a long fit, as safetensors, from which another attempt can resume."""

import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import orjson
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from .optimiser import Optimiser

INTERVAL = 30.0  # seconds between saves


class CheckpointStorage(Protocol):
    """Where a run keeps its latest checkpoint."""

    def load(self) -> bytes | None:
        """The latest checkpoint, if there is one."""

    def save(self, content: bytes) -> None:
        """Replace the latest checkpoint."""


class Position(NamedTuple):
    """How far a fit had come at a checkpoint."""

    fraction: float  # of the current stage's schedule
    seconds: float  # since the fit began
    curve: list[float]


class Checkpointer:
    """Saves and restores a fit's stages, each a call of `Trainer.optimise`. The rest follows from the seed.

    `run` identifies the data, the recipe and the parent. A checkpoint of another run is ignored, as is a
    damaged one or one in another format: that costs only the time that it would have saved.
    """

    def __init__(self, storage: CheckpointStorage, run: str) -> None:
        self._storage, self._run, self._saved_at = storage, run, time.monotonic()
        self._weights: list[list[Tensor]] = []  # for each stage so far, its optimisers' tensors
        self._states: list[dict[str, Tensor]] = []  # and its other state
        self._loaded: dict[str, Tensor] = {}
        self._loaded_stage, self._loaded_position = -1, None
        content = storage.load() or b""
        try:
            tensors, metadata = safetensors.torch.load(content), safetensors_metadata(content)
        except SafetensorError:
            return
        if metadata.get("run_id") == run:
            self._loaded, self._loaded_stage = tensors, int(metadata["stage"])
            self._loaded_position = Position(*orjson.loads(metadata["position"]))

    def begin_stage(self, optimisers: Sequence[Optimiser], state: dict[str, Tensor]) -> Position | None:
        """Track the next stage, and restore it if the checkpoint has it. A finished stage's fraction is 1."""
        stage = len(self._weights)
        self._weights.append([tensor for optimiser in optimisers for tensor in optimiser.tensors()])
        self._states.append(state)
        if self._loaded_position is None or stage > self._loaded_stage:
            return None
        for at, tensor in enumerate(self._weights[stage]):
            tensor.data.copy_(self._loaded[f"{stage}.weights.{at}"])
        prefix = f"{stage}.state."
        state |= {
            key.removeprefix(prefix): own for key, own in self._loaded.items() if key.startswith(prefix)
        }
        if stage == self._loaded_stage:
            return self._loaded_position
        torch.set_rng_state(state["random"])
        return self._loaded_position._replace(fraction=1.0)

    def finish_stage(self) -> None:
        """Keep the generator's state, so that an attempt that skips this stage draws what follows alike."""
        self._states[-1] = {"random": torch.get_rng_state()}

    def is_due(self) -> bool:
        """Whether it is time for the next save."""
        return time.monotonic() - self._saved_at >= INTERVAL

    def save(self, position: Position) -> None:
        """Save every stage so far."""
        tensors: dict[str, Tensor] = {}
        for stage, (weights, state) in enumerate(zip(self._weights, self._states, strict=True)):
            tensors |= {f"{stage}.weights.{at}": tensor for at, tensor in enumerate(weights)}
            tensors |= {f"{stage}.state.{name}": tensor for name, tensor in state.items()}
        copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
        metadata = {
            "run_id": self._run,
            "stage": str(len(self._weights) - 1),
            "position": orjson.dumps(list(position)).decode(),
        }
        self._storage.save(safetensors.torch.save(copies, metadata))
        self._saved_at = time.monotonic()


def safetensors_metadata(content: bytes) -> dict[str, str]:
    """The metadata in a safetensors file's header, which the library reads only from a path."""
    return orjson.loads(content[8 : 8 + int.from_bytes(content[:8], "little")]).get("__metadata__", {})
