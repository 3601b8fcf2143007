"""A stored model as a source of lessons. Only its ONNX graphs are used, so any method can teach."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..api.operations import GenerateOptions
from ..models.engine import Engine
from ..models.schema import Rows
from .examples import Examples

_HIDDEN_SHARE = 0.05
_MOST_CELLS = 2**24


class Teacher:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.manifest = engine.manifest

    def sizes(self) -> dict[str, int]:
        """The options that a drop-in must share with it."""
        outputs = (*self.manifest.graphs["encode"].outputs, *self.manifest.graphs["cluster"].outputs)
        shapes = {tensor.name: tensor.shape for tensor in outputs}
        return {"latent": shapes["codes"][0], "clusters": shapes["memberships"][0]}

    def answers(self, examples: Examples) -> dict[str, Tensor]:
        """The fields of `encode` and `cluster` for each row."""
        inputs = examples.inputs.to(examples.kind.dtype).numpy()
        fields = {}
        for graph in ("encode", "cluster"):
            fields |= self.engine.infer(
                graph, [out.name for out in self.manifest.graphs[graph].outputs], inputs
            )
        return {name: torch.from_numpy(values) for name, values in fields.items()}

    def decode(self, codes: Tensor) -> Tensor:
        return self._generate(GenerateOptions(), codes=codes.cpu().numpy())

    def extended(self, examples: Examples, count: int) -> Examples:
        """`examples` and `count` rows like them. Some cells of a table's are gaps, to teach those too."""
        count = min(count, _MOST_CELLS // examples.kind.columns)
        if count <= 0:
            return examples
        given = examples.inputs.to(examples.kind.dtype)
        made = self._generate(GenerateOptions(count=count, seed=_seed()), like=Rows(given.numpy(), "nested"))
        # A teacher's rows are smoother than real ones, so half of the cells stay as they were given.
        made = torch.where(torch.rand(made.shape) < 0.5, made, given[torch.arange(count) % len(given)])
        if examples.kind.shape is None:
            made[torch.rand(made.shape) < _HIDDEN_SHARE] = torch.nan
        inputs = torch.cat([given, made])
        return replace(Examples.of(examples.kind, inputs), device=examples.device)

    def labelled_codes(self, count: int) -> tuple[Tensor, Tensor]:
        """The codes and classes of about `count` generated rows, as many of each class."""
        assert self.manifest.condition is not None
        values = self.manifest.condition.values
        each = max(50, count // len(values))
        rows = [
            self._generate(GenerateOptions(count=each, seed=_seed(), condition=value)) for value in values
        ]
        codes = [self.engine.infer("encode", ["codes"], own.numpy())["codes"] for own in rows]
        return torch.from_numpy(np.concatenate(codes)), torch.arange(len(values)).repeat_interleave(each)

    def _generate(self, options: GenerateOptions, like: Rows | None = None, codes: object = None) -> Tensor:
        chunks = self.engine.generate(options, like and [like], codes)
        return torch.from_numpy(np.concatenate([chunk.fields["outputs"] for chunk in chunks]))


def _seed() -> int:
    return int(torch.randint(2**62, ()))
