"""Reads an upload to see what it holds, or to plan a job on it.

That takes the file's size in memory, so a child does it.
"""

from pathlib import Path
from typing import Any

from ..api.errors import (
    AmbiguousFile,
    BadRequest,
    BrokenBundle,
    InvalidInput,
    InvalidOption,
    LatentryError,
    NotFound,
    TooLarge,
    Unavailable,
    UnreadableFile,
)
from ..data.readers.options import ReadOptions
from .watchdog import ParentWatchdog

_UPLOAD = Path("upload")  # what messages call the file, in place of a path on the server
_REFUSALS = {
    refusal.code: refusal
    for refusal in (InvalidInput, InvalidOption, TooLarge, Unavailable, BrokenBundle, NotFound)
}


def described(answer: dict[str, Any]) -> dict[str, Any]:
    """Its `rows`, `columns`, `labels`, `schema` and `notes`, or a `problem` that a setting could solve.

    An order with a `job` is answered with that job's `plan`.
    """
    if "refusal" in answer:
        raise _REFUSALS.get(answer["code"], UnreadableFile)(answer["refusal"])
    return {**dict.fromkeys(("rows", "columns", "schema", "problem")), "labels": [], "notes": [], **answer}


def _read(options: ReadOptions) -> dict[str, Any]:
    from ..data.files.source import Source
    from ..data.readers import load_dataset
    from ..data.schema.column import Misfit

    try:
        source = Source.from_path(_UPLOAD, allowance=1)
        dataset = load_dataset(source, options)
    except BadRequest as error:
        # A cell that does not fit its column is kept too, as `na` or `kind` can settle it.
        if isinstance(error, AmbiguousFile) or isinstance(error.__context__, Misfit):
            return {"problem": str(error)}
        return {"refusal": str(error), "code": error.code}
    schema = dataset.schema
    found = {
        "rows": len(dataset.values),
        "labels": list(dataset.labels),
        "schema": schema.model_dump(mode="json"),
        "notes": dataset.notes,
    }
    # An .npz has columns that its schema does not show: its other arrays.
    if schema.kind == "table" and source.format != "npz":
        found["columns"] = [*schema.names, *schema.labels, *(column.name for column in schema.left_out)]
    return found


def _plan(order: dict[str, Any]) -> dict[str, Any]:
    from ..models.store import Store
    from .plans import PlanRequest
    from .preview import preview

    try:
        plan = preview(_UPLOAD, PlanRequest.parse(order["job"]), Store(order["store"]), order["backbones"])
    except LatentryError as error:
        return {"refusal": str(error), "code": error.code}
    return {"plan": plan.model_dump(mode="json", by_alias=True)}


if __name__ == "__main__":
    parent = ParentWatchdog()
    order = parent.order
    _UPLOAD.symlink_to(order["path"])
    parent.tell(**(_plan(order) if "job" in order else _read(ReadOptions(**order.get("options", {})))))
