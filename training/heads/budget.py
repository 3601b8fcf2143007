"""The training budget of the table heads: the user's limits on epochs and time, applied to each head."""

import math
from dataclasses import dataclass

from ..data.examples import Examples
from ..progress import Progress
from ..trainer.loop import Trainer


@dataclass(frozen=True)
class TrainingBudget:
    """The most epochs and seconds that one head may train for."""

    progress: Progress
    epochs: float | None = None
    seconds: float = math.inf

    def steps(self, wanted: float, steps_per_epoch: float) -> int:
        """`wanted`, or fewer if the limit on epochs allows fewer."""
        return math.ceil(wanted if self.epochs is None else min(wanted, self.epochs * steps_per_epoch))

    def trainer(self, examples: Examples) -> Trainer:
        """A trainer for one head, whose clock starts now."""
        return Trainer(examples, self.progress, self.seconds, phase="heads")

    def warn_if_cut_short(self, head: str, taken: int, steps: int) -> None:
        """Tell the user if the time limit left `head` under half of its `steps`."""
        if taken < steps / 2:
            self.progress.note(
                f"The time limit left the {head} {taken:,} of its {steps:,} steps; with a longer one "
                "it would learn finer dependence between the columns."
            )
