"""A long fit's weights, optimisers and place in its schedule, saved so that another attempt can go on."""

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


class Checkpoint(Protocol):
    """Where a run keeps its latest checkpoint."""

    def load(self) -> bytes | None: ...

    def save(self, content: bytes) -> None: ...


class Place(NamedTuple):
    fraction: float  # of the descent's schedule
    seconds: float  # since the fit began
    curve: list[float]


class Checkpoints:
    """A fit is one descent or several in turn. All that leads up to them follows from the seed."""

    def __init__(self, checkpoint: Checkpoint, run: str) -> None:
        """`run` identifies the data, the recipe and the parent. Another run's checkpoint is ignored."""
        self._checkpoint, self._run = checkpoint, run
        self._descents: list[Sequence[Optimiser]] = []
        self._extras: list[dict[str, Tensor]] = []  # for each descent, its state beside the optimisers'
        self._saved_at = time.monotonic()
        self._tensors: dict[str, Tensor] = {}
        self._reached, self._place = -1, None
        if content := checkpoint.load():
            self._read(content)

    def _read(self, content: bytes) -> None:
        try:
            tensors, facts = safetensors.torch.load(content), metadata_of(content)
        except SafetensorError:
            return  # a damaged checkpoint costs only the time that it would have saved
        if facts.get("run") == self._run:
            self._tensors, self._reached = tensors, int(facts["descent"])
            self._place = Place(*orjson.loads(facts["place"]))

    def resume(self, optimisers: Sequence[Optimiser], extra: dict[str, Tensor]) -> Place | None:
        """Begin the next descent, with its saved state if it has any. A finished one's fraction is 1.

        `extra` is any other state that the descent keeps up to date. It is filled from the checkpoint.
        """
        descent = len(self._descents)
        self._descents.append(optimisers)
        self._extras.append(extra)
        if self._place is None or descent > self._reached:
            return None
        for at, optimiser in enumerate(optimisers):
            for index, weights in enumerate(optimiser.group):
                saved = self._saved(f"{descent}.{at}.{index}.")
                state = {name: tensor.to(weights.device, copy=True) for name, tensor in saved.items()}
                weights.data.copy_(state.pop("weights"))
                optimiser.states[index] = state
        extra |= self._saved(f"{descent}.extra.")
        if descent == self._reached:
            return self._place
        torch.set_rng_state(extra.get("random", torch.get_rng_state()))
        return self._place._replace(fraction=1.0)

    def finish(self) -> None:
        """End a descent. An attempt that skips it must draw what follows alike, such as validation rows."""
        self._extras[-1] = {"random": torch.get_rng_state()}

    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= INTERVAL

    def save(self, place: Place) -> None:
        tensors = {
            f"{descent}.{at}.{index}.{name}": tensor
            for descent, optimisers in enumerate(self._descents)
            for at, optimiser in enumerate(optimisers)
            for index, weights in enumerate(optimiser.group)
            for name, tensor in {"weights": weights, **optimiser.states[index]}.items()
        }
        for descent, extra in enumerate(self._extras):
            tensors |= {f"{descent}.extra.{name}": tensor for name, tensor in extra.items()}
        tensors = {
            name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
        }
        facts = {
            "run": self._run,
            "descent": str(len(self._descents) - 1),
            "place": orjson.dumps(list(place)).decode(),
        }
        self._checkpoint.save(safetensors.torch.save(tensors, facts))
        self._saved_at = time.monotonic()

    def _saved(self, prefix: str) -> dict[str, Tensor]:
        names = (name for name in self._tensors if name.startswith(prefix))
        return {name.removeprefix(prefix): self._tensors[name] for name in names}


def metadata_of(content: bytes) -> dict[str, str]:
    """The text in a safetensors file's header, which the library reads only from a path."""
    return orjson.loads(content[8 : 8 + int.from_bytes(content[:8], "little")]).get("__metadata__", {})
