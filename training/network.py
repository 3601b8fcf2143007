"""A model and its heads as the graphs of a bundle. `models.manifest.GraphSpec` states their contract."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from .data.examples import Examples
from .features import Cells, TableKind, root_kind
from .heads.anomaly import ReconstructionScore
from .heads.conditional.sampling import noise_width
from .heads.labels import LabelSampler
from .heads.table import TableHeads
from .heads.topics import Topics
from .latent_model import LatentModel
from .onnx_ops import has_nan, normal_cdf, recompute_rows
from .structure.derived import DerivedColumns
from .structure.rules import Rule
from .structure.states import BLANK
from .structure.structure import Guess, Structure
from .table_model import TableModel

NamedTensors = dict[str, Tensor]
Layout = dict[str, tuple[torch.dtype, tuple[int, ...]]]  # a graph's inputs: their types, and one row's shapes


_ROW_OUTPUTS = ("outputs", "filled", "smoothed")


def _cells_of(method: LatentModel, inputs: Tensor) -> Tensor:
    """`inputs` without the n-grams of a table's text."""
    columns = method.kind.columns
    return inputs if int(inputs.shape[1]) == columns else inputs[:, :columns]


def _with_cells(inputs: Tensor, cells: Tensor) -> Tensor:
    """`cells`, and then any n-grams of `inputs`."""
    columns = int(cells.shape[1])
    return cells if int(inputs.shape[1]) == columns else torch.cat([cells, inputs[:, columns:]], 1)


class ForwardPass:
    """A model's intermediate results for some rows. Each is computed once, however many graphs use it."""

    def __init__(
        self,
        method: LatentModel,
        inputs: Tensor,
        maybe_missing: bool = True,
        structure: Structure | None = None,
    ) -> None:
        self.method, self.maybe_missing = method, maybe_missing
        self.inputs = self.targets = inputs  # `targets` are the cells that have errors
        if structure:
            cells = _cells_of(method, inputs)
            self.inputs = _with_cells(inputs, structure.horizon.for_network(cells))
            self.targets = _with_cells(inputs, structure.horizon.scored(cells))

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
    def cell_errors(self) -> Tensor:
        """`(rows, columns)`: the reconstruction error of each cell."""
        return self.method.kind.errors(self.prediction, self.targets)

    @cached_property
    def observed_count(self) -> Tensor:
        """`(rows,)`: how many cells are not missing, and at least 1."""
        return (~_cells_of(self.method, self.targets).isnan()).to(self.cell_errors.dtype).sum(1).clamp(min=1)

    @cached_property
    def errors(self) -> Tensor:
        """`(rows,)`: the mean error over the observed cells."""
        return self.cell_errors.sum(1) / self.observed_count

    @cached_property
    def errors_and_baseline(self) -> Tensor:
        """`(rows, 2)`: `errors`, and the baseline's errors, which are those of predicting the mean row."""
        kind = self.method.kind
        baseline = kind.errors(kind.mean_prediction(), self.targets).sum(1) / self.observed_count
        return torch.stack([self.errors, baseline], 1)


class Network(nn.Module):
    """All that is stored and exported. Each graph is a method here, with arguments named as its inputs.

    A table has a `structure`, and the default model of one has `table` heads over its `derived` columns.
    Weights of format 1 are restored with neither.
    """

    def __init__(self, method: LatentModel, structure: Structure | None = None) -> None:
        super().__init__()
        self.method, self.structure = method, structure
        self.anomaly = ReconstructionScore()
        self.topics: Topics | None = None
        self.derived: DerivedColumns | None = None
        self.table: TableHeads | None = None
        self.label_sampler: LabelSampler | None = None  # only its graph is stored
        self.had_table_heads = False  # in weights of format 1

    @property
    def rules(self) -> tuple[Rule, ...]:
        """A table's rules, in the order of the manifest's."""
        return self.structure.rules if self.structure else ()

    @property
    def has_table_heads(self) -> bool:
        """Whether it is stored with them, even if they are not restored."""
        return self.table is not None or self.had_table_heads

    @property
    def _table(self) -> TableModel | None:
        if self.structure is None or self.derived is None or self.table is None:
            return None
        return TableModel(self.structure, self.derived, self.table)

    @property
    def _draws_blanks(self) -> bool:
        return self.derived is not None and bool(self.derived.blank_shares.any())

    def layouts(self) -> dict[str, Layout]:
        """The inputs of each graph that is exported."""
        method = self.method
        inputs: Layout = {"inputs": (method.kind.dtype, (method.kind.input_width,))}
        condition: Layout = {"condition": (torch.int64, ())} if method.classes else {}
        layouts = dict.fromkeys(method.served, inputs)
        if "generate" in layouts:
            width = method.noise_width + method.kind.noise_width
            model = self.table and self.table.model
            own = noise_width(model) if model else width + self._draws_blanks * method.kind.columns
            layouts["generate"] = {"noise": (torch.float32, (own,))} | condition
            layouts["vary"] = inputs | {"noise": (torch.float32, (width,))}
            layouts["decode"] = {"codes": (torch.float32, (method.code_size,))}
        if self.label_sampler:
            layouts["labels"] = (
                inputs | {"noise": (torch.float32, (self.label_sampler.noise_width,))} | condition
            )
        if self.table:
            layouts |= {"score": inputs, "confidence": inputs, "given": inputs | layouts["generate"]}
        return layouts | {"rules": inputs} if self.rules else layouts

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

    def forward_in_chunks(
        self, examples: Examples, parts: Callable[[ForwardPass], NamedTensors]
    ) -> NamedTensors:
        """Run all of `examples` forward in chunks, and concatenate the results that `parts` selects."""
        chunks = (examples.inputs[span].to(self.method.kind.dtype) for span in examples.chunk_slices())
        found = [
            parts(ForwardPass(self.method, chunk, examples.has_missing, self.structure)) for chunk in chunks
        ]
        return {name: torch.cat([fields[name] for fields in found]) for name in found[0]}

    def fit_anomaly(self, held_out: Examples) -> None:
        """Calibrate the score of a network with no table heads."""
        self.anomaly.fit(
            self.forward_in_chunks(held_out, lambda rows: {"errors": rows.errors_and_baseline})["errors"]
        )

    def fit_topics(self, inputs: Tensor) -> None:
        """Find the topics of a table's text, if it has any."""
        if kind := self._kind_with_text:
            self.topics = Topics()
            self.topics.fit(kind.text_inputs(inputs))

    @property
    def _kind_with_text(self) -> TableKind | None:
        kind = root_kind(self.method.kind)
        return kind if isinstance(kind, TableKind) and kind.text_at else None

    def cells_of(self, inputs: Tensor) -> Tensor:
        """`inputs` as the structure and the heads take them, `(rows, columns)`: each text is its topic."""
        cells, kind = _cells_of(self.method, inputs), self._kind_with_text
        if not (kind and self.topics):
            return cells
        places = [
            kind.columns + kind.text_at.index(at) if at in kind.text_at else at for at in range(kind.columns)
        ]
        return torch.cat([cells, self.topics(kind.text_inputs(inputs))], 1).index_select(
            1, torch.tensor(places)
        )

    def forward(self, graph: str, feeds: NamedTensors) -> NamedTensors:
        """Compute `graph`. A text's cell in its rows is 0."""
        fields = getattr(self, "broken_rules" if graph == "rules" else graph)(**feeds)
        if kind := self._kind_with_text:
            is_text = torch.tensor([at in kind.text_at for at in range(kind.columns)])
            fields |= {name: fields[name].masked_fill(is_text, 0) for name in _ROW_OUTPUTS if name in fields}
        return fields

    def encode(self, inputs: Tensor) -> NamedTensors:
        """The rows' codes."""
        return {"codes": self._pass(inputs).unmasked.codes}

    def reconstruct(self, inputs: Tensor) -> NamedTensors:
        """The reconstructed rows, their errors and their anomaly scores."""
        rows, kind, cells = self._pass(inputs), self.method.kind, self.cells_of(inputs)
        if table := self._table:
            scores = table.scores(cells)
        else:
            scores = self.anomaly(rows.errors_and_baseline)
            scores = scores + self.structure.penalties(cells) if self.structure else scores
        return {
            "outputs": self._aligned(kind.outputs(rows.prediction), cells),
            "errors": rows.errors,
            "anomaly_scores": scores,
            "column_errors": rows.cell_errors,
        }

    def score(self, inputs: Tensor) -> NamedTensors:
        """The rows' anomaly scores."""
        assert self._table is not None
        return {"anomaly_scores": self._table.scores(self.cells_of(inputs))}

    def cluster(self, inputs: Tensor) -> NamedTensors:
        """The rows' clusters, distances and soft memberships."""
        rows = self._pass(inputs).unmasked
        return self.method.cluster(rows.cells, rows.codes)

    def predict(self, inputs: Tensor) -> NamedTensors:
        """The predicted labels, and the probabilities of classes."""
        rows = self._pass(inputs).unmasked
        return self.method.targets.fields(self.method.scores(rows.cells, rows.codes))

    def denoise(self, inputs: Tensor) -> NamedTensors:
        """The rows with gaps imputed and noise removed. A table's `outputs` keep its sound cells."""
        kind, structure, table, blame = self.method.kind, self.structure, self._table, {}
        cells = self.cells_of(inputs)
        if table:
            sound, blame["surprises"] = table.without_faults(cells)
        else:
            sound = structure.without_faults(cells) if structure else cells
        rows = self._pass(_with_cells(inputs, sound))
        cleaned = self.method.denoise(rows.cells, rows.prediction)
        smoothed = self._aligned(kind.valid_outputs(cleaned), sound)
        if structure is None:
            return {"outputs": smoothed}

        def complete(at: Tensor) -> Tensor:
            given = sound[at]
            if table:
                guess = table.guess(given)
            else:
                guess = structure.guess_from(self._aligned(kind.fills(cleaned[at]), given))
            return torch.cat(structure.complete(given, guess), 1)

        both = recompute_rows(torch.cat([sound, sound], 1), has_nan(sound), complete)
        outputs, filled = both[:, : kind.columns], both[:, kind.columns :]
        return {"outputs": outputs, "smoothed": torch.where(sound.isnan(), filled, smoothed)} | blame

    def confidence(self, inputs: Tensor) -> NamedTensors:
        """For each missing cell: a number's interval, and a category's probability."""
        assert self._table is not None
        lows, highs, probabilities = self._table.confidence(self.cells_of(inputs))
        return {"lows": lows, "highs": highs, "probabilities": probabilities.float()}

    def generate(self, noise: Tensor, condition: Tensor | None = None) -> NamedTensors:
        """New rows, made from standard normal `noise`."""
        method, structure, table = self.method, self.structure, self._table
        if table and table.heads.model:
            return self._samples(table.sample(noise, condition))
        rows = self._draw(method.sample(noise[:, : method.noise_width], condition), noise)
        if not (structure and table and self._draws_blanks):
            return self._obeying(rows)
        # Too wide for a conditional model, so a cell is blank by its column's share alone.
        is_blank = table.derived.blank_shares.float() > normal_cdf(noise[:, -method.kind.columns :]).T
        guess = structure.guess_from(rows)
        return self._samples(guess._replace(states=guess.states.masked_fill(is_blank, BLANK)))

    def given(self, inputs: Tensor, noise: Tensor, condition: Tensor | None = None) -> NamedTensors:
        """New rows that hold the cells of `inputs` that are not NaN."""
        table, inputs = self._table, self.cells_of(inputs)
        assert table is not None
        if table.heads.model:
            return self._samples(table.sample(noise, condition, inputs), inputs)
        return self._samples(table.shifted(self.generate(noise, condition)["outputs"], inputs), inputs)

    def labels(self, inputs: Tensor, noise: Tensor, condition: Tensor | None = None) -> NamedTensors:
        """Labels that fit new rows."""
        assert self.label_sampler is not None
        return {"labels": self.label_sampler(inputs, noise, condition)}

    def vary(self, inputs: Tensor, noise: Tensor) -> NamedTensors:
        """New rows that are similar to the given ones."""
        method = self.method
        prediction = method.vary(self._pass(inputs).unmasked.codes, noise[:, : method.noise_width])
        return self._obeying(self._aligned(self._draw(prediction, noise), _cells_of(method, inputs)))

    def decode(self, codes: Tensor) -> NamedTensors:
        """The rows that `codes` stand for."""
        return self._obeying(self.method.kind.decoded(self.method.decode(codes)))

    def broken_rules(self, inputs: Tensor) -> NamedTensors:
        """The graph `rules`: which of them each row breaks."""
        assert self.structure is not None
        return {"broken": self.structure.broken(_cells_of(self.method, inputs))}

    def _pass(self, inputs: Tensor) -> ForwardPass:
        return ForwardPass(self.method, inputs, structure=self.structure)

    def _aligned(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        """`outputs` with the columns that advance as late as they are in `inputs`."""
        outputs = self.method.kind.align_dates(outputs, inputs)
        return self.structure.horizon.from_network(outputs, inputs) if self.structure else outputs

    def _draw(self, prediction: Tensor, noise: Tensor) -> Tensor:
        """Draw each cell around `prediction`, with the next columns of `noise` after the method's."""
        kind, start = self.method.kind, self.method.noise_width
        return kind.valid_outputs(prediction, noise[:, start : start + kind.noise_width])

    def _obeying(self, rows: Tensor) -> NamedTensors:
        """The outputs of a graph whose method has made `rows`."""
        return self._samples(self.structure.guess_from(rows)) if self.structure else {"outputs": rows}

    def _samples(self, guess: Guess, given: Tensor | None = None) -> NamedTensors:
        assert self.structure is not None
        outputs, filled = self.structure.complete(given, guess, is_sample=True)
        has_blanks = self._draws_blanks or self.structure.states.gives_blanks
        return {"outputs": outputs, "filled": filled} if has_blanks else {"outputs": outputs}
