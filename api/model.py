"""The operations as Python methods, the same wherever the model runs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from .operations import CLUSTER, DENOISE, ENCODE, GENERATE, PREDICT, RECONSTRUCT, Operation


class Reply(dict[str, Any]):
    """A reply's fields, by key or as attributes, with `model`, `version` and `warnings`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"This reply has no {name!r}; it has {', '.join(self)}.") from None


class Operations(ABC):
    """`inputs` is a data frame, an array, a list of rows or images, or the path of a file or folder.

    `outputs` come back in the form that the inputs had. Every other field is a numpy array.
    """

    @abstractmethod
    def call(self, operation: Operation, inputs: Any = None, **options: Any) -> Reply: ...

    def encode(self, inputs: Any) -> Any:
        """The codes, `(rows, latent)`: an array, or a frame for a frame."""
        return self.call(ENCODE, inputs).codes

    def reconstruct(self, inputs: Any, *, explain: bool = False, keep: str | Sequence[str] = ()) -> Reply:
        """`outputs`, `errors` and `anomaly_scores`; with `explain`, `column_errors` too."""
        return self.call(RECONSTRUCT, inputs, explain=explain, keep=keep)

    def cluster(self, inputs: Any, *, soft: bool = False, keep: str | Sequence[str] = ()) -> Reply:
        """`clusters` and `distances`; with `soft`, `memberships` too; for a SOM, `nodes`."""
        return self.call(CLUSTER, inputs, soft=soft, keep=keep)

    def denoise(self, inputs: Any, *, only_missing: bool = False, keep: str | Sequence[str] = ()) -> Reply:
        """`outputs`, with no gaps. With `only_missing`, given cells come back untouched."""
        return self.call(DENOISE, inputs, only_missing=only_missing, keep=keep)

    def predict(self, inputs: Any, *, keep: str | Sequence[str] = ()) -> Reply:
        """`predictions` by label column, and where there are classes, `probabilities` by column and class.

        Each has a dict for every row. A frame gives a frame of predictions, and for each label column a
        frame of probabilities.
        """
        return self.call(PREDICT, inputs, keep=keep)

    def generate(
        self,
        count: int | None = None,
        *,
        seed: int | None = None,
        condition: str | float | None = None,
        inputs: Any = None,
        codes: Any = None,
    ) -> Reply:
        """`outputs`: new rows, rows like `inputs`, or the rows that `codes` stand for."""
        return self.call(GENERATE, inputs, count=count, seed=seed, condition=condition, codes=codes)
