"""`Encoder`: any method as a scikit-learn transformer."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from ..api.frames import frame_like, frame_to_arrow, python_to_arrow, without_views
from ..api.inputs import is_frame
from ..api.model import code_names
from ..api.operations import GENERATE, GenerateOptions
from ..data.readers.tables.blocks import positional_name
from ..data.writers.answer import build_answer
from ..models.catalogue import catalogue
from ..models.engine import Engine
from ..models.manifest import Manifest
from ..models.model import Model
from ..models.runtime import Runtime
from ..models.store import Store
from .api import train
from .progress import SilentProgress

_NAME = "encoder"
_LABEL = "__target__"
_ARRAYS: dict[str, Any] = {"ensure_all_finite": "allow-nan", "allow_nd": True}


class Encoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turns rows into codes, and codes back into rows.

    `X` is a data frame, whose columns may be of any kind and have missing values, or an array of numbers:
    `(rows, columns)` or `(rows, height, width[, channels])`. Only a method that needs labels reads `y`.

    `latent` and `epochs` are the method's options of those names, here so that a search can reach them.
    `options` holds any other keyword of `train`. After `fit`, `model_` has the model's other operations.
    """

    def __init__(
        self,
        method: str | None = None,
        *,
        latent: int | float | str | None = None,
        epochs: int | None = None,
        options: dict[str, Any] | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.method, self.latent, self.epochs, self.options = method, latent, epochs, options
        self.random_state, self.verbose = random_state, verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train in a temporary store, and keep the model's graphs."""
        sizes = {"latent": self.latent, "epochs": self.epochs}
        settings = {name: size for name, size in sizes.items() if size is not None}
        settings |= {"seed": self._seed()} | (self.options or {})
        if is_frame(X):
            validate_data(self, X, skip_check_array=True)
            rows = without_views(frame_to_arrow(X))
            self._types, self._empty_frame = rows.schema, frame_like(X, rows.schema.empty_table())
        else:
            rows = np.asarray(validate_data(self, X, ensure_min_samples=2, **_ARRAYS))
            self._types = self._empty_frame = None
            if rows.ndim == 2:  # or else a column that held only 0 and 1 would refuse a 2 later
                numbers = dict.fromkeys(map(positional_name, range(rows.shape[1])), "number")
                settings["kind"] = numbers | settings.get("kind", {})

        with TemporaryDirectory(prefix="latentry-") as folder:
            if self._catalogue_field("uses_labels") == "always" and y is not None:
                rows, settings["label"] = _with_labels(rows, column_or_1d(y), Path(folder)), _LABEL
            store, progress = Store(Path(folder, "store")), None if self.verbose else SilentProgress()
            train(rows, _NAME, method=self.method, store=store, progress=progress, **settings)
            manifest = store.manifest(_NAME)
            # The graphs alone: the bundle's held-out rows would put the user's data into their pickle.
            self._graphs = {
                f"{graph}.onnx": store.read(manifest, f"{graph}.onnx") for graph in manifest.graphs
            }
        self._manifest = manifest.model_dump_json().encode()
        self._n_features_out = manifest.graphs["encode"].outputs[0].shape[0]
        self._open()
        return self

    def transform(self, X: Any) -> Any:
        """The codes, `(rows, latent)` float32."""
        check_is_fitted(self)
        if self._types is None:
            return self.model_.encode(validate_data(self, X, reset=False, **_ARRAYS))
        if is_frame(X):
            validate_data(self, X, reset=False, skip_check_array=True)
        else:
            cells = np.asarray(validate_data(self, X, reset=False, dtype=None, **_ARRAYS))  # pyright: ignore[reportArgumentType]
            X = pa.table(list(map(python_to_arrow, cells.T)), self._types.names)
        return np.column_stack(self.model_.encode(frame_to_arrow(X)).columns)

    @available_if(lambda self: GENERATE.name in self._catalogue_field("operations"))
    def inverse_transform(self, X: Any) -> Any:
        """The rows that codes stand for: an array, or after a fit on a frame, the columns that it used."""
        check_is_fitted(self)
        results = list(self.model_.stream(GENERATE, None, GenerateOptions(gaps=False), codes=check_array(X)))
        if self._types is None:
            return build_answer(results, "array").fields["outputs"]
        outputs = build_answer(results, "frame", self._types).fields["outputs"]
        return frame_like(X if is_frame(X) else self._empty_frame, outputs)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the codes' columns."""
        return np.array(code_names(len(super().get_feature_names_out(input_features))), object)

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = self._catalogue_field("uses_labels") == "always"
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """ONNX Runtime's sessions cannot be copied, so the model is opened again from its graphs."""
        state: Any = super().__getstate__()
        return {name: value for name, value in state.items() if name != "model_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_manifest" in state:
            self._open()

    def _open(self) -> None:
        self.model_ = Model(Engine(None, Manifest.parse(self._manifest, _NAME), Runtime(), self._graphs))

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):  # the same model as `train` gives for that seed
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _catalogue_field(self, field: str) -> Any:
        """A field of the method's catalogue entry; empty for an unknown method, which `fit` refuses."""
        return catalogue()["methods"].get(self.method or catalogue()["default"], {}).get(field, ())


def _with_labels(rows: Any, labels: np.ndarray, folder: Path) -> Any:
    """`rows` with their labels, in a form that `train` reads. For an array that must be an .npz file."""
    if is_frame(rows):
        return rows.append_column(_LABEL, python_to_arrow(labels))
    if labels.dtype.hasobject:
        cells = python_to_arrow(labels)
        labels = np.array(cells.fill_null("" if pa.types.is_string(cells.type) else -1).to_pylist())
    np.savez(folder / "rows.npz", images=rows, __target__=labels)
    return folder / "rows.npz"
