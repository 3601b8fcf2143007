"""MoCo (He et al., 2020): a query must pick out its key from a queue, which a slow copy of the net fills."""

import math
from copy import deepcopy

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from ..layers.backbones import mlp
from ..options import LearningRate
from ..trainer.loop import Batch, Trainer
from .base import ModelContext
from .self_supervised import SelfSupervised, Temperature, ViewOptions


class MoCoOptions(ViewOptions):
    batch_size: int = Field(default=64, ge=2, le=8192, description="Rows in each step.")
    learning_rate: LearningRate = 5e-3
    temperature: Temperature = 0.2
    queue: int = Field(default=2048, ge=0, le=65536, description="Keys kept from earlier batches.")
    momentum: float = Field(
        default=0.98, ge=0, lt=1, description="The share of its weights that the key encoder keeps at a step."
    )


class MoCo(SelfSupervised):
    """A contrastive encoder for small batches: a momentum encoder keeps a queue of rows to tell apart."""

    Options = MoCoOptions

    def __init__(self, options: MoCoOptions, setting: ModelContext) -> None:
        super().__init__(options, setting)
        # It has no batch norm, by whose mark a query could tell its own batch's keys from the queue's.
        self.projector = nn.Sequential(nn.ReLU(), mlp([self.code_size, 256, 64]))

    def fit(self, trainer: Trainer) -> None:
        query_encoder = nn.Sequential(self.encoder, self.projector)
        dictionary = Dictionary(query_encoder, self.options.momentum, self.options.queue)

        def loss(batch: Batch) -> Tensor:
            queries = normalize(query_encoder(self.view(batch.cells).features).float())  # (rows, width)
            keys, places = dictionary.extended(self.view(batch.cells).features, batch.places)
            return info_nce(queries, keys, places, self.options.temperature)

        self.train_encoder(trainer, loss)


class Dictionary:
    """The key encoder and its queue. Neither is stored: a resumed fit starts them from the query encoder."""

    def __init__(self, query_encoder: nn.Module, momentum: float, length: int) -> None:
        self.query_encoder, self.momentum, self.length = query_encoder, momentum, length
        self.key_encoder = deepcopy(query_encoder)
        self.queue: tuple[Tensor, Tensor] | None = None

    @torch.no_grad()
    def extended(self, views: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """The keys of `views` and then the queue's, newest first, with the place of each one's row."""
        for key, query in zip(self.key_encoder.parameters(), self.query_encoder.parameters(), strict=True):
            key.lerp_(query, 1 - self.momentum if self.queue else 1)
        keys, places = normalize(self.key_encoder(views).float()), places.to(views.device)
        if self.queue:
            keys, places = torch.cat([keys, self.queue[0]]), torch.cat([places, self.queue[1]])
        self.queue = keys[: self.length], places[: self.length]
        return keys, places


def info_nce(queries: Tensor, keys: Tensor, places: Tensor, temperature: float) -> Tensor:
    """Query i matches key i. Older keys of its own row, common in a small set, are no negatives."""
    rows = len(queries)
    is_own = (places[:rows, None] == places).fill_diagonal_(False)
    logits = (queries / temperature @ keys.T).masked_fill_(is_own, -math.inf)  # (rows, keys)
    return cross_entropy(logits, torch.arange(rows, device=logits.device))
