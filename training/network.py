"""A method and its heads as the graphs of a bundle. `models.manifest.Graph` states their contract."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from .data.examples import Examples
from .features import Cells
from .features.table import Table
from .heads.anomaly import ReconstructionScore
from .heads.sampler import Sampler
from .heads.table import TableHeads
from .layers.onnx_loop import redone
from .methods import DEFAULT_METHOD, METHODS, Method

Fields = dict[str, Tensor]


class ForwardPass:
    """What a method makes of some rows. Each part is worked out once, however many graphs use it."""

    def __init__(
        self, method: Method, inputs: Tensor, gaps: bool = True, table: TableHeads | None = None
    ) -> None:
        self.method, self.inputs, self.gaps, self.table = method, inputs, gaps, table

    @cached_property
    def gapless(self) -> "ForwardPass":
        """The same rows for the graphs in which an image has no mask."""
        return self if self.method.kind.encodes_gaps else ForwardPass(self.method, self.inputs, gaps=False)

    @cached_property
    def cells(self) -> Cells:
        return self.method.kind.cells(self.inputs, self.gaps)

    @cached_property
    def codes(self) -> Tensor:
        return self.method.encode(self.cells)

    @cached_property
    def prediction(self) -> Tensor:
        return self.method.rebuild(self.cells, self.codes)

    @cached_property
    def guess(self) -> Tensor:
        """The filling head's prediction, which holds at the gaps."""
        assert self.table is not None
        return self.table.filler(self.method.kind, self.cells)

    @cached_property
    def cell_errors(self) -> Tensor:
        return self.method.kind.errors(self.prediction, self.inputs)

    @cached_property
    def given_count(self) -> Tensor:
        return (~self.inputs.isnan()).to(self.cell_errors.dtype).sum(1).clamp(min=1)

    @cached_property
    def errors(self) -> Tensor:
        """`(rows,)`: the mean error over the given cells."""
        return self.cell_errors.sum(1) / self.given_count

    @cached_property
    def signals(self) -> Tensor:
        """`(rows, 2)`: `errors`, and the same had the mean row been predicted."""
        kind = self.method.kind
        baseline = kind.errors(kind.typical(), self.inputs).sum(1) / self.given_count
        return torch.stack([self.errors, baseline], 1)


def read_all(method: Method, examples: Examples, parts: Callable[[ForwardPass], Fields]) -> Fields:
    """Some parts of the reading of every row, worked out a chunk at a time."""
    chunks = (examples.inputs[span].to(method.kind.dtype) for span in examples.spans())
    found = [parts(ForwardPass(method, chunk, examples.has_gaps)) for chunk in chunks]
    return {name: torch.cat([fields[name] for fields in found]) for name in found[0]}


class Network(nn.Module):
    """Each graph is a method of this class, whose arguments are named as the graph's inputs."""

    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method
        self.anomaly = ReconstructionScore()
        is_default = type(method) is METHODS[DEFAULT_METHOD]
        kind = method.kind
        self.table = TableHeads(kind, method.classes) if is_default and isinstance(kind, Table) else None

    @property
    def _sampler(self) -> Sampler | None:
        return None if self.table is None else self.table.sampler

    def read(self, feeds: Fields) -> dict[str, Tensor | ForwardPass]:
        """`feeds` as the graphs take them: the rows as a `ForwardPass`."""
        return {
            name: ForwardPass(self.method, values, table=self.table) if name == "inputs" else values
            for name, values in feeds.items()
        }

    def layouts(self) -> dict[str, dict[str, tuple[torch.dtype, tuple[int, ...]]]]:
        """For each graph that is served, its inputs' types and the shapes of one row."""
        method = self.method
        inputs = {"inputs": (method.kind.dtype, (method.kind.columns,))}
        noise = {"noise": (torch.float32, (method.noise_width + method.kind.noise_width,))}
        condition = {"condition": (torch.int64, ())} if method.classes else {}
        layouts = dict.fromkeys(method.served, inputs)
        if "generate" in layouts:
            codes = {"codes": (torch.float32, (method.code_size,))}
            own = {"noise": (torch.float32, (self._sampler.noise_width,))} if self._sampler else noise
            layouts |= {"generate": own | condition, "vary": inputs | noise, "decode": codes}
        return layouts

    @torch.no_grad()
    def run(self, graph: str, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """What `<graph>.onnx` computes, by torch."""
        layout = self.layouts()[graph]
        given = {name: torch.tensor(feeds[name], dtype=dtype) for name, (dtype, _) in layout.items()}
        return {name: values.numpy() for name, values in self(graph, given).items()}

    def forward(self, graph: str, feeds: Fields) -> Fields:
        return getattr(self, graph)(**self.read(feeds))

    def encode(self, inputs: ForwardPass) -> Fields:
        return {"codes": inputs.gapless.codes}

    def reconstruct(self, inputs: ForwardPass) -> Fields:
        return {
            "outputs": self.method.kind.outputs(inputs.prediction),
            "errors": inputs.errors,
            "anomaly_scores": self._scores(inputs),
            "column_errors": inputs.cell_errors,
        }

    def cluster(self, inputs: ForwardPass) -> Fields:
        return self.method.cluster(inputs.gapless.cells, inputs.gapless.codes)

    def predict(self, inputs: ForwardPass) -> Fields:
        return self.method.targets.fields(self.method.scores(inputs.gapless.cells, inputs.gapless.codes))

    def denoise(self, inputs: ForwardPass) -> Fields:
        cleaned = self.method.denoise(inputs.cells, inputs.prediction)
        if self.table is not None:
            cleaned = inputs.guess + inputs.cells.masked(cleaned - inputs.guess)
        return {"outputs": self.method.kind.plausible(cleaned)}

    def generate(self, noise: Tensor, condition: Tensor | None = None) -> Fields:
        if self._sampler:
            return {"outputs": self._sampler(noise, condition)}
        return self._drawn(self.method.sample(noise[:, : self.method.noise_width], condition), noise)

    def vary(self, inputs: ForwardPass, noise: Tensor) -> Fields:
        return self._drawn(self.method.vary(inputs.gapless.codes, noise[:, : self.method.noise_width]), noise)

    def decode(self, codes: Tensor) -> Fields:
        return {"outputs": self.method.kind.outputs(self.method.decode(codes))}

    def _scores(self, rows: ForwardPass) -> Tensor:
        if self.table is None:
            return self.anomaly(rows.signals)
        kind = self.method.kind

        def filled(at: Tensor) -> Tensor:
            return kind.cells(kind.filled(rows.inputs[at], rows.guess[at])).features

        features = redone(rows.cells.features, rows.cells.is_holed, filled)
        return self.table.oddness(features, kind.excess(rows.inputs))

    def _drawn(self, prediction: Tensor, noise: Tensor) -> Fields:
        """The noise's first columns made `prediction`; the rest draw each cell."""
        return {"outputs": self.method.kind.plausible(prediction, noise[:, self.method.noise_width :])}
