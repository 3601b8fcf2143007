"""Olshausen and Field (1996), by the online dictionary learning of Mairal et al. (2009).

min over D and z of  ½|x - zD|² + α|z|₁,  with each atom of D of length 1
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ...api.errors import TrainingFailed
from ..layers.lasso import Lasso
from ..options import Auto, BatchSize, Count, Epochs, GenerativeOptions, Weight, auto, count_steps
from ..retrain.stability import INTERPOLATIONS, CandidateSearch
from .base import Cells, Examples, Method, ModelContext, ReferenceSet, Trainer

_ALPHA = 0.07  # of a row's typical length
_MAX_ATOMS = 256
_STEPS = 150
_MEMORY = 0.7  # the share of the earlier batches' statistics that each step keeps
_ROUGH_PENALTY, _ROUGH_ITERATIONS = 0.6, 10  # while the atoms move, codes need not be exact
_ATOM_ITERATIONS = 6
_TUNING_ROWS = 128
_REASSIGNED_SHARES = (0.05, 0.1, 0.2)  # shares of the atoms that a retrain tries giving to a novel group
_MIN_COSINE = 0.975


class SparseCodingOptions(GenerativeOptions):
    """The options of `sparse-coding`."""

    latent: Count | Auto = auto("How many atoms; auto is twice the values, up to 256.")
    alpha: Weight | Auto = auto("The weight of the L1 term; auto is 7% of a centred row's typical length.")
    epochs: Epochs | Auto = auto("Passes over the data; auto is 150 steps.")
    batch_size: BatchSize = 512


class SparseCoding(Method):
    """A dictionary of atoms, a few of which add up to each row. The lasso is solved inside the graph."""

    Options = SparseCodingOptions

    def __init__(self, options: SparseCodingOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        self.lasso = Lasso()

    @classmethod
    def resolve_options(cls, options: SparseCodingOptions, examples: Examples) -> Any:
        length = float(examples.sample(2000).cells().variance.sqrt())
        atoms, alpha = min(_MAX_ATOMS, 2 * examples.kind.width), float(f"{_ALPHA * length:.2g}")
        return super().resolve_options(options.with_auto(latent=atoms, alpha=alpha), examples)

    @property
    def atoms(self) -> Tensor:
        return self.lasso.atoms

    def encode(self, cells: Cells) -> Tensor:
        return self.lasso(cells)

    def decode(self, codes: Tensor) -> Tensor:
        return self.kind.as_prediction(codes @ self.atoms)

    def fit(self, trainer: Trainer) -> None:
        start = self._random_atoms(trainer.examples, self.code_size)
        self._set_atoms(self._learn_atoms(trainer, trainer.examples, start), trainer)

    def _learn_atoms(
        self, trainer: Trainer, examples: Examples, atoms: Tensor, free: Tensor | None = None
    ) -> Tensor:
        """`atoms` after online steps, in each of which the codes are solved and then the atoms moved."""
        options, size = self.options, min(self.options.batch_size, len(examples))
        steps = count_steps(options.epochs, options.batch_size, _STEPS, len(examples))
        usage, wanted = atoms.new_zeros(len(atoms), len(atoms)), torch.zeros_like(atoms)  # ΣzᵀZ and Σzᵀx
        moves = 1 if free is None else free[:, None].float()
        for fraction, index in zip(trainer.schedule(steps, share=0.8), examples.shuffled(size), strict=False):
            cells = examples.cells(index)
            codes = self.lasso.prepare(atoms, options.alpha, _ROUGH_PENALTY, _ROUGH_ITERATIONS)(cells)
            trainer.record(self.lasso.objective(cells, codes, options.alpha))
            reconstruction = codes @ atoms
            residuals = cells.masked(cells.features - reconstruction)
            memory = _MEMORY + (1 - _MEMORY) * 0.9 * fraction  # rises, to end on a mean of many batches
            usage = torch.addmm(usage, codes.T, codes, beta=memory)
            wanted = torch.addmm(wanted, codes.T, reconstruction + residuals, beta=memory)
            # All atoms move at once, each by a step that bounds the effect of the others.
            rates = moves / (usage.abs().sum(1, keepdim=True) + 1e-12)
            for _ in range(_ATOM_ITERATIONS):
                atoms = normalize(atoms + rates * (wanted - usage @ atoms))
            if fraction < 0.7 and len(idle := ((usage.diagonal()[:, None] == 0) * moves).nonzero()[:size, 0]):
                worst = residuals[residuals.square().sum(1).topk(len(idle)).indices]
                atoms[idle] = normalize(worst + 1e-3 * atoms[idle])
        return atoms

    def _random_atoms(self, examples: Examples, count: int) -> Tensor:
        """Initial atoms from random rows, with noise that separates those of equal rows."""
        rows = normalize(examples.cells(torch.randint(len(examples), (count,))).features)
        return normalize(rows + 0.3 * normalize(torch.randn_like(rows)))

    def _set_atoms(self, atoms: Tensor, trainer: Trainer) -> None:
        """Make `atoms` the dictionary, and tune the solver for them."""
        cells = trainer.examples.sample(_TUNING_ROWS).cells()
        self.lasso.tune(atoms, self.options.alpha, cells)
        if not self.encode(cells).any():
            raise TrainingFailed(
                f"With alpha={self.options.alpha:g} every code is zero, so nothing was stored; "
                "train again with a lower alpha."
            )

    def refit(self, trainer: Trainer, reference: ReferenceSet) -> None:
        """Move the atoms as far as the old rows' codes allow. The least used may go to a novel group."""
        assert isinstance(reference.earlier, SparseCoding)
        old = reference.expand(reference.earlier.atoms)
        converged = self._learn_atoms(trainer, trainer.examples, old)
        candidates = [normalize(old.lerp(converged, step)) for step in INTERPOLATIONS]
        if reference.has_novel_group:
            candidates += self._reassign_atoms(trainer, reference, old)
        self.centres.inherit(reference.earlier.centres)
        search = CandidateSearch(self, reference, _MIN_COSINE)
        for atoms in candidates:
            self._set_atoms(atoms, trainer)
            search.consider()
        search.restore_best()

    def _reassign_atoms(self, trainer: Trainer, reference: ReferenceSet, old: Tensor) -> Iterator[Tensor]:
        """Dictionaries whose least used atoms serve the novel rows."""
        by_use, novel = reference.validation.codes.square().sum(0).argsort(), reference.novel.cells()
        # The novel rows' mean residual is a direction that the old rows hardly use.
        self._set_atoms(old, trainer)
        missed = novel.masked(novel.features - self.encode(novel) @ old).mean(0, keepdim=True)
        yield old.index_copy(0, by_use[:1], normalize(missed))
        for share in _REASSIGNED_SHARES:
            spare = by_use[: math.ceil(share * len(old))]
            start = old.index_copy(0, spare, self._random_atoms(reference.novel, len(spare)))
            is_free = torch.zeros(len(old)).index_fill(0, spare, 1)
            yield self._learn_atoms(trainer, reference.novel, start, is_free)

    def measure(self, held_out: Cells) -> dict[str, Any]:
        codes = self.encode(cells := held_out.take(slice(1000)))
        return {
            "objective": self.lasso.objective(cells, codes, self.options.alpha),
            "active_atoms": (codes != 0).float().sum(1).mean(),
        }
