"""A method and its heads as the graphs of a bundle. `models.manifest.Graph` states their contract."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from .examples import Examples
from .heads.anomaly import Anomaly
from .kinds import Cells
from .methods import Method

Fields = dict[str, Tensor]


class Reading:
    """What a method makes of some rows. Each part is worked out once, however many graphs use it."""

    def __init__(self, method: Method, inputs: Tensor, gaps: bool = True) -> None:
        self.method, self.inputs, self.gaps = method, inputs, gaps

    @cached_property
    def gapless(self) -> "Reading":
        """The same rows for the graphs in which an image has no mask."""
        return self if self.method.kind.encodes_gaps else Reading(self.method, self.inputs, gaps=False)

    @cached_property
    def cells(self) -> Cells:
        return self.method.kind.cells(self.inputs, self.gaps)

    @cached_property
    def codes(self) -> Tensor:
        return self.method.encode(self.cells)

    @cached_property
    def prediction(self) -> Tensor:
        return self.method.decode(self.codes)

    @cached_property
    def cell_errors(self) -> Tensor:
        return self.method.kind.errors(self.prediction, self.inputs)

    @cached_property
    def signals(self) -> Tensor:
        """`(rows, 2)`: the mean error over the given cells, and the same had the mean row been predicted."""
        kind = self.method.kind
        baseline = kind.errors(kind.typical(), self.inputs)
        given = (~self.inputs.isnan()).to(baseline.dtype).sum(1, keepdim=True).clamp(min=1)
        return torch.stack([self.cell_errors.sum(1), baseline.sum(1)], 1) / given


def read_all(method: Method, examples: Examples, part: Callable[[Reading], Tensor]) -> Tensor:
    """One part of the reading of every row, worked out a chunk at a time."""
    chunks = (examples.inputs[span].to(method.kind.dtype) for span in examples.spans())
    return torch.cat([part(Reading(method, chunk)) for chunk in chunks])


class Network(nn.Module):
    """Each graph is a method of this class, whose arguments are named as the graph's inputs."""

    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method
        self.anomaly = Anomaly()

    def layouts(self) -> dict[str, dict[str, tuple[torch.dtype, tuple[int, ...]]]]:
        """For each graph that is served, its inputs' types and the shapes of one row."""
        method = self.method
        inputs = {"inputs": (method.kind.dtype, (method.kind.columns,))}
        noise = {"noise": (torch.float32, (1 + method.code_size + method.kind.noise_width,))}
        condition = {"condition": (torch.int64, ())} if method.classes else {}
        layouts = dict.fromkeys(method.operations, inputs)
        if "generate" in layouts:
            codes = {"codes": (torch.float32, (method.code_size,))}
            layouts |= {"generate": noise | condition, "vary": inputs | noise, "decode": codes}
        return layouts

    @torch.no_grad()
    def run(self, graph: str, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """What `<graph>.onnx` computes, by torch."""
        layout = self.layouts()[graph]
        given: dict = {name: torch.tensor(feeds[name], dtype=dtype) for name, (dtype, _) in layout.items()}
        if "inputs" in given:
            given["inputs"] = Reading(self.method, given["inputs"])
        return {name: values.numpy() for name, values in getattr(self, graph)(**given).items()}

    def encode(self, inputs: Reading) -> Fields:
        return {"codes": inputs.gapless.codes}

    def reconstruct(self, inputs: Reading) -> Fields:
        return {
            "outputs": self.method.kind.outputs(inputs.prediction),
            "errors": inputs.signals[:, 0],
            "anomaly_scores": self.anomaly(inputs.signals),
            "column_errors": inputs.cell_errors,
        }

    def cluster(self, inputs: Reading) -> Fields:
        return self.method.cluster(inputs.gapless.cells, inputs.gapless.codes)

    def denoise(self, inputs: Reading) -> Fields:
        return {"outputs": self.method.kind.plausible(self.method.denoise(inputs.cells, inputs.prediction))}

    def generate(self, noise: Tensor, condition: Tensor | None = None) -> Fields:
        return self._drawn(self.method.density.draw(noise[:, : 1 + self.method.code_size], condition), noise)

    def vary(self, inputs: Reading, noise: Tensor) -> Fields:
        codes = self.method.density.near(inputs.gapless.codes, noise[:, : 1 + self.method.code_size])
        return self._drawn(codes, noise)

    def decode(self, codes: Tensor) -> Fields:
        return {"outputs": self.method.kind.outputs(self.method.decode(codes))}

    def _drawn(self, codes: Tensor, noise: Tensor) -> Fields:
        """The noise's first columns made `codes`; the rest draw each cell."""
        cell_noise = noise[:, 1 + self.method.code_size :]
        return {"outputs": self.method.kind.plausible(self.method.decode(codes), cell_noise)}
