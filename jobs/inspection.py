"""The child process that reads an upload, to describe it or to preview a job on it.

Reading takes the file's size in memory, which is why the service does not do it. `uploads` starts it.
"""

from pathlib import Path
from typing import Any

from ..api.errors import AmbiguousFile, BadRequest, LatentryError
from ..data.files.source import Source
from ..data.readers.options import ReadOptions
from ..data.readers.training_set import load_dataset
from ..data.schema.column import CellError
from .watchdog import ParentWatchdog

_UPLOAD = Path("upload")  # what messages call the file, in place of a path on the server


def _describe(options: ReadOptions) -> dict[str, Any]:
    """The file's `rows`, `columns`, `labels`, `schema` and `notes`, or a `problem` that a setting solves."""
    empty = {"rows": None, "columns": None, "schema": None, "problem": None, "labels": [], "notes": []}
    try:
        source = Source.from_path(_UPLOAD, allowance=1)
        dataset = load_dataset(source, options)
    except BadRequest as error:
        # A file with a cell that does not fit its column is kept too, as `na` or `kind` can settle that.
        if isinstance(error, AmbiguousFile) or isinstance(error.__cause__, CellError):
            return empty | {"problem": str(error)}
        return error.as_dict()
    schema = dataset.schema
    description = empty | {
        "rows": len(dataset.values),
        "labels": list(dataset.labels),
        "schema": schema.model_dump(mode="json"),
        "notes": dataset.notes,
    }
    # An .npz has columns that its schema does not show: its other arrays.
    if schema.kind == "table" and source.format != "npz":
        description["columns"] = [*schema.names, *schema.labels, *(column.name for column in schema.left_out)]
    return description


def _plan(arguments: dict[str, Any]) -> dict[str, Any]:
    """The `plan` of the job in `arguments`. Its imports are late, as describing a file needs none of them."""
    from ..models.store import Store
    from .plans import PlanRequest
    from .preview import preview

    try:
        plan = preview(
            _UPLOAD, PlanRequest.parse(arguments["job"]), Store(arguments["store"]), arguments["backbones"]
        )
    except LatentryError as error:
        return error.as_dict()
    return {"plan": plan.model_dump(mode="json", by_alias=True)}


if __name__ == "__main__":
    parent = ParentWatchdog()
    arguments = parent.arguments
    _UPLOAD.symlink_to(arguments["path"])
    parent.send(
        **(_plan(arguments) if "job" in arguments else _describe(ReadOptions(**arguments.get("options", {}))))
    )
