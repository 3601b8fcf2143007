"""Progress reporting for a training run. Nothing here writes to standard output."""

import sys
from typing import Protocol

from tqdm import tqdm


class Progress(Protocol):
    """Receives a run's notes and progress. Either method may raise to cancel it, and nothing is stored."""

    def note(self, text: str) -> None:
        """Report something that was detected or decided, or a warning."""

    def update(self, stage: str, fraction: float, loss: float | None = None) -> None:
        """Report that `stage` is `fraction` done, from 0 to 1."""


class SilentProgress:
    """Progress that is discarded."""

    def note(self, text: str) -> None: ...

    def update(self, stage: str, fraction: float, loss: float | None = None) -> None: ...


class TerminalProgress:
    """Notes on standard error, and a bar for each stage if that is a terminal."""

    def __init__(self) -> None:
        self._stage: str | None = None
        self._bar: tqdm | None = None

    def note(self, text: str) -> None:
        tqdm.write(text, file=sys.stderr)

    def update(self, stage: str, fraction: float, loss: float | None = None) -> None:
        if stage != self._stage or self._bar is None:
            self.close()
            layout = "{desc:<10}{percentage:3.0f}%|{bar:30}| {elapsed}{postfix}"
            self._stage = stage
            self._bar = tqdm(
                desc=stage, total=1, file=sys.stderr, disable=None, leave=False, bar_format=layout
            )
        if loss is not None:
            self._bar.set_postfix_str(f"loss {loss:.4g}", refresh=False)
        self._bar.update(fraction - self._bar.n)
        if fraction >= 1:
            self.close()

    def close(self) -> None:
        """Remove the present bar."""
        if self._bar is not None:
            self._bar.close()
        self._bar = None
