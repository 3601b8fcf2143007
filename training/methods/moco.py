"""MoCo (He et al., 2020): a query must pick out its key from a queue, which a slow copy of the net fills."""

import math
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from ..layers.backbones import mlp
from ..options import LearningRate, option
from .base import Batch, ModelContext, Trainer
from .self_supervised import SelfSupervised, Temperature, ViewOptions


class MoCoOptions(ViewOptions):
    """The options of `moco`."""

    batch_size: int = option(64, "Rows in each step.", ge=2, le=8192)
    learning_rate: LearningRate = 5e-3
    temperature: Temperature = 0.2
    queue: int = option(2048, "Keys kept from earlier batches.", ge=0, le=65536)
    momentum: float = option(
        0.98, "The share of its weights that the key encoder keeps at a step.", ge=0, lt=1
    )


class MoCo(SelfSupervised):
    """A contrastive encoder for small batches: a momentum encoder keeps a queue of rows to tell apart."""

    Options = MoCoOptions

    def __init__(self, options: MoCoOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        # It has no batch norm, whose statistics would let a query tell its batch's keys from the queue's.
        self.projector = nn.Sequential(nn.ReLU(), mlp([self.code_size, 256, 64]))

    def fit(self, trainer: Trainer) -> None:
        query_encoder = nn.Sequential(self.encoder, self.projector)
        queue = KeyQueue(query_encoder, self.options.momentum, self.options.queue)

        def loss(batch: Batch) -> Tensor:
            queries = normalize(query_encoder(self.view(batch.cells).features).float())  # (rows, width)
            keys, indices = queue.enqueue(self.view(batch.cells).features, batch.indices)
            return info_nce(queries, keys, indices, self.options.temperature)

        self.train_encoder(trainer, loss)


class KeyQueue:
    """The key encoder and its queue. Neither is stored: a resumed fit starts them from the query encoder."""

    def __init__(self, query_encoder: nn.Module, momentum: float, length: int) -> None:
        self.query_encoder, self.momentum, self.length = query_encoder, momentum, length
        self.key_encoder = deepcopy(query_encoder)
        self.queue: tuple[Tensor, Tensor] | None = None

    @torch.no_grad()
    def enqueue(self, views: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
        """Queue the keys of `views`. Returns them and the older keys, with the index of each one's row."""
        for key, query in zip(self.key_encoder.parameters(), self.query_encoder.parameters(), strict=True):
            key.lerp_(query, 1 - self.momentum if self.queue else 1)
        keys, indices = normalize(self.key_encoder(views).float()), indices.to(views.device)
        if self.queue:
            keys, indices = torch.cat([keys, self.queue[0]]), torch.cat([indices, self.queue[1]])
        self.queue = keys[: self.length], indices[: self.length]
        return keys, indices


def info_nce(queries: Tensor, keys: Tensor, indices: Tensor, temperature: float) -> Tensor:
    """Query i matches key i. Older keys of its own row, common in a small set, are no negatives."""
    rows = len(queries)
    is_own = (indices[:rows, None] == indices).fill_diagonal_(False)
    logits = (queries / temperature @ keys.T).masked_fill_(is_own, -math.inf)  # (rows, keys)
    return cross_entropy(logits, torch.arange(rows, device=logits.device))
