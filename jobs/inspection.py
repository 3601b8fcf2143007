"""The child process that reads an upload, to describe it or to preview a job on it.

Reading takes the file's size in memory, which is why the service does not do it. `uploads` starts it.
"""

import re
from pathlib import Path
from typing import Any

from ..api.errors import AmbiguousFile, BadRequest, LatentryError
from ..data.readers.options import ReadOptions
from ..data.readers.training_set import load_dataset
from ..data.schema.column import CellError
from ..models.datasets import open_upload
from .watchdog import ParentWatchdog

_ASKS_FOR_SETTING = re.compile(r", or keep a column with --kind\.| --(encoding|image-size)\.$")


def _needs_setting(error: BadRequest) -> bool:
    """Whether a reading option can solve it, as `na` or `kind` can a cell that does not fit its column."""
    names_one = bool(_ASKS_FOR_SETTING.search(str(error)))
    return names_one or isinstance(error, AmbiguousFile) or isinstance(error.__cause__, CellError)


def _describe(path: Path, file_name: str | None, options: ReadOptions) -> dict[str, Any]:
    """The file's `rows`, `columns`, `labels`, `schema` and `notes`, or a `problem` that a setting solves."""
    empty = {"rows": None, "columns": None, "schema": None, "problem": None, "labels": [], "notes": []}
    empty["file_name"] = file_name
    try:
        source = open_upload(path, file_name, allowance=1)
        dataset = load_dataset(source, options)
    except BadRequest as error:
        return empty | {"problem": str(error)} if _needs_setting(error) else error.as_dict()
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


def _plan(path: Path, file_name: str | None, arguments: dict[str, Any]) -> dict[str, Any]:
    """The `plan` of the job in `arguments`. Its imports are late, as describing a file needs none of them."""
    from ..models.store import Store
    from .plans import PlanRequest
    from .preview import preview

    try:
        request, store = PlanRequest.parse(arguments["job"]), Store(arguments["store"])
        plan = preview(open_upload(path, file_name), request, store, arguments["backbones"])
    except LatentryError as error:
        return error.as_dict()
    return {"plan": plan.model_dump(mode="json", by_alias=True)}


if __name__ == "__main__":
    parent = ParentWatchdog()
    arguments = parent.arguments
    path, file_name = Path(arguments["path"]), arguments["file_name"]
    if "job" in arguments:
        parent.send(**_plan(path, file_name, arguments))
    else:
        parent.send(**_describe(path, file_name, ReadOptions(**arguments.get("options", {}))))
