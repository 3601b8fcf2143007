"""Data parallelism under `torchrun`. Each rank trains on its share of a batch; the leader does the rest."""

import atexit
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from ...api.errors import SetupError, Unavailable


@dataclass(frozen=True)
class Ranks:
    """This process's place in a run, and the collective operations. With one rank, those do nothing."""

    rank: int = 0
    count: int = 1

    @property
    def is_leader(self) -> bool:
        """Whether this is rank 0, which alone fits the heads and stores the version."""
        return self.rank == 0

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its mean over the ranks, in one message."""
        if self.count == 1:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        with _reporting_lost_peers():
            distributed.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape) / self.count)

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Replace each tensor by the leader's."""
        for tensor in tensors if self.count > 1 else ():
            with _reporting_lost_peers():
                distributed.broadcast(tensor.detach(), 0)

    def broadcast_number(self, number: float) -> float:
        """The leader's `number`."""
        tensor = torch.tensor(number, dtype=torch.float64)
        self.broadcast([tensor])
        return tensor.item()

    def broadcast_text(self, text: str) -> str:
        """The leader's `text`."""
        if self.count == 1:
            return text
        content = text.encode()
        size = int(self.broadcast_number(len(content)))
        tensor = torch.tensor(list(content[:size].ljust(size)), dtype=torch.uint8)
        self.broadcast([tensor])
        return bytes(tensor.tolist()).decode()


SINGLE_PROCESS = Ranks()


def join_ranks() -> Ranks:
    """Join the process group that `torchrun` started, if there is one."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "MASTER_ADDR" not in os.environ:
        return SINGLE_PROCESS
    if not distributed.is_initialized():  # the group outlives a run, since a script may train many models
        nccl = torch.cuda.is_available() and distributed.is_nccl_available()
        try:
            distributed.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo")
        except (RuntimeError, ValueError) as error:
            raise SetupError(
                f"The training processes could not meet ({str(error).splitlines()[0]}); "
                "start them with torchrun, and check its rendezvous address."
            ) from error
        atexit.register(distributed.destroy_process_group)
    return Ranks(distributed.get_rank(), distributed.get_world_size())


@contextmanager
def _reporting_lost_peers() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise Unavailable(
            "Another process of this run has stopped; see its message, and train again."
        ) from error
