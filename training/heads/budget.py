"""The training budget of a table's conditional model: the user's limits on epochs and time."""

import math
from dataclasses import dataclass

from ..data.examples import Examples
from ..progress import Progress
from ..trainer.loop import Trainer


@dataclass(frozen=True)
class TrainingBudget:
    """The most epochs and seconds that it may train for."""

    progress: Progress
    epochs: float | None = None
    seconds: float = math.inf

    def steps(self, wanted: float, steps_per_epoch: float) -> int:
        """`wanted`, or fewer if the limit on epochs allows fewer."""
        return math.ceil(wanted if self.epochs is None else min(wanted, self.epochs * steps_per_epoch))

    def trainer(self, examples: Examples) -> Trainer:
        """A trainer whose clock starts now."""
        return Trainer(examples, self.progress, self.seconds, phase="heads")

    def warn_if_cut_short(self, taken: int, steps: int) -> None:
        """Tell the user if the time limit left under half of the `steps`."""
        if taken < steps / 2:
            self.progress.note(
                f"The time limit left the conditional model {taken:,} of its {steps:,} steps; with a longer "
                "one it would learn finer dependence between the columns."
            )
