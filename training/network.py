"""A model and its heads as the graphs of a bundle. `models.manifest.Graph` states their contract."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from .data.examples import Examples
from .features import Cells
from .features.table import TableKind
from .heads.anomaly import ReconstructionScore
from .heads.sampler import Sampler
from .heads.table import TableHeads
from .latent_model import LatentModel
from .onnx_ops import recompute_rows

NamedTensors = dict[str, Tensor]


class ForwardPass:
    """A model's intermediate results for some rows. Each is computed once, however many graphs use it."""

    def __init__(
        self, method: LatentModel, inputs: Tensor, maybe_missing: bool = True, table: TableHeads | None = None
    ) -> None:
        self.method, self.inputs, self.maybe_missing, self.table = method, inputs, maybe_missing, table

    @cached_property
    def unmasked(self) -> "ForwardPass":
        """The same rows, for the graphs in which an image has no mask of missing pixels."""
        if self.method.kind.encodes_missing:
            return self
        return ForwardPass(self.method, self.inputs, maybe_missing=False)

    @cached_property
    def cells(self) -> Cells:
        return self.method.kind.cells(self.inputs, self.maybe_missing)

    @cached_property
    def codes(self) -> Tensor:
        return self.method.encode(self.cells)

    @cached_property
    def prediction(self) -> Tensor:
        return self.method.reconstruct(self.cells, self.codes)

    @cached_property
    def imputed(self) -> Tensor:
        """The imputer's prediction, which is valid only for the missing cells."""
        assert self.table is not None
        return self.table.filler(self.method.kind, self.cells)  # the imputer, by its stored name

    @cached_property
    def cell_errors(self) -> Tensor:
        """`(rows, columns)`: the reconstruction error of each cell."""
        return self.method.kind.errors(self.prediction, self.inputs)

    @cached_property
    def observed_count(self) -> Tensor:
        """`(rows,)`: how many cells are not missing, and at least 1."""
        return (~self.inputs.isnan()).to(self.cell_errors.dtype).sum(1).clamp(min=1)

    @cached_property
    def errors(self) -> Tensor:
        """`(rows,)`: the mean error over the observed cells."""
        return self.cell_errors.sum(1) / self.observed_count

    @cached_property
    def errors_and_baseline(self) -> Tensor:
        """`(rows, 2)`: `errors`, and the baseline's errors, which are those of predicting the mean row."""
        kind = self.method.kind
        baseline = kind.errors(kind.mean_prediction(), self.inputs).sum(1) / self.observed_count
        return torch.stack([self.errors, baseline], 1)


def forward_in_chunks(
    method: LatentModel, examples: Examples, parts: Callable[[ForwardPass], NamedTensors]
) -> NamedTensors:
    """Run all of `examples` forward in chunks, and concatenate the results that `parts` selects."""
    chunks = (examples.inputs[span].to(method.kind.dtype) for span in examples.chunk_slices())
    found = [parts(ForwardPass(method, chunk, examples.has_missing)) for chunk in chunks]
    return {name: torch.cat([fields[name] for fields in found]) for name in found[0]}


class Network(nn.Module):
    """All that is stored and exported. Each graph is a method here, with arguments named as its inputs."""

    def __init__(self, method: LatentModel, table_heads: bool = False) -> None:
        super().__init__()
        self.method = method
        self.anomaly = ReconstructionScore()
        kind = method.kind
        self.table = TableHeads(kind, method.classes) if table_heads and isinstance(kind, TableKind) else None

    @property
    def _sampler(self) -> Sampler | None:
        return None if self.table is None else self.table.sampler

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
        """Compute with torch what `<graph>.onnx` computes."""
        layout = self.layouts()[graph]
        given = {name: torch.tensor(feeds[name], dtype=dtype) for name, (dtype, _) in layout.items()}
        return {name: values.numpy() for name, values in self(graph, given).items()}

    def draw_rows(self, classes: Tensor) -> Tensor:
        """Generate an encoded row for each of `classes`, `(rows,)`, with fresh noise."""
        noise = torch.randn(len(classes), *self.layouts()["generate"]["noise"][1])
        return self.generate(noise, classes if self.method.classes else None)["outputs"]

    def forward(self, graph: str, feeds: NamedTensors) -> NamedTensors:
        """Compute `graph`, whose method takes the feed `inputs` as a `ForwardPass`."""
        arguments: dict[str, Tensor | ForwardPass] = dict(feeds)
        if "inputs" in feeds:
            arguments["inputs"] = ForwardPass(self.method, feeds["inputs"], table=self.table)
        return getattr(self, graph)(**arguments)

    def encode(self, inputs: ForwardPass) -> NamedTensors:
        """The rows' codes."""
        return {"codes": inputs.unmasked.codes}

    def reconstruct(self, inputs: ForwardPass) -> NamedTensors:
        """The reconstructed rows, their errors and their anomaly scores."""
        return {
            "outputs": self.method.kind.outputs(inputs.prediction),
            "errors": inputs.errors,
            "anomaly_scores": self._anomaly_scores(inputs),
            "column_errors": inputs.cell_errors,
        }

    def cluster(self, inputs: ForwardPass) -> NamedTensors:
        """The rows' clusters, distances and soft memberships."""
        return self.method.cluster(inputs.unmasked.cells, inputs.unmasked.codes)

    def predict(self, inputs: ForwardPass) -> NamedTensors:
        """The predicted labels, and the probabilities of classes."""
        return self.method.targets.fields(self.method.scores(inputs.unmasked.cells, inputs.unmasked.codes))

    def denoise(self, inputs: ForwardPass) -> NamedTensors:
        """The rows with noise removed and missing cells imputed."""
        cleaned = self.method.denoise(inputs.cells, inputs.prediction)
        if self.table is not None:
            cleaned = inputs.imputed + inputs.cells.masked(cleaned - inputs.imputed)
        return {"outputs": self.method.kind.valid_outputs(cleaned)}

    def generate(self, noise: Tensor, condition: Tensor | None = None) -> NamedTensors:
        """New rows, made from standard normal `noise`."""
        if self._sampler:
            return {"outputs": self._sampler(noise, condition)}
        return self._draw(self.method.sample(noise[:, : self.method.noise_width], condition), noise)

    def vary(self, inputs: ForwardPass, noise: Tensor) -> NamedTensors:
        """New rows that are similar to the given ones."""
        return self._draw(self.method.vary(inputs.unmasked.codes, noise[:, : self.method.noise_width]), noise)

    def decode(self, codes: Tensor) -> NamedTensors:
        """The rows that `codes` stand for."""
        return {"outputs": self.method.kind.outputs(self.method.decode(codes))}

    def _anomaly_scores(self, rows: ForwardPass) -> Tensor:
        if self.table is None:
            return self.anomaly(rows.errors_and_baseline)
        kind = self.method.kind

        def imputed_features(at: Tensor) -> Tensor:
            return kind.cells(kind.impute(rows.inputs[at], rows.imputed[at])).features

        features = recompute_rows(rows.cells.features, rows.cells.is_incomplete, imputed_features)
        # The anomaly detector, by its stored name.
        return self.table.oddness(features, kind.out_of_range(rows.inputs))

    def _draw(self, prediction: Tensor, noise: Tensor) -> NamedTensors:
        """Draw each cell around `prediction`, with the columns of `noise` that the method has not used."""
        return {"outputs": self.method.kind.valid_outputs(prediction, noise[:, self.method.noise_width :])}
