"""Reads an upload to see what it holds. That takes the file's size in memory, so a child does it."""

import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...api.errors import AmbiguousFile, BadRequest, InvalidInput, InvalidOption, TooLarge, UnreadableFile
from ...models.jobs.lifeline import Lifeline
from .children import cause_of_death, child_process, messages

_UPLOAD = Path("upload")  # what messages call the file, in place of a path on the server
_ONE_AT_A_TIME = threading.Lock()


def inspect(path: Path) -> dict[str, Any]:
    """The file's `rows`, `schema` and `notes`; or its `problem`, where a job's settings could solve that."""
    with _ONE_AT_A_TIME, TemporaryDirectory(prefix="latentry-inspection-") as folder:
        (folder / _UPLOAD).symlink_to(path.absolute())
        with child_process(__name__, {"folder": folder}) as child:
            answer = next(messages(child), None)
            if answer is None:
                raise UnreadableFile(f"The process that read the upload {cause_of_death(child)}")
    if "refusal" in answer:
        raise (TooLarge if answer["code"] == TooLarge.code else UnreadableFile)(answer["refusal"])
    return answer


def _read() -> dict[str, Any]:
    from ...models.readers import ReadOptions, load_dataset

    try:
        dataset = load_dataset(_UPLOAD, ReadOptions())
    except (AmbiguousFile, InvalidInput, InvalidOption) as error:
        return {"rows": None, "schema": None, "notes": [], "problem": str(error)}
    except BadRequest as error:
        return {"refusal": str(error), "code": error.code}
    schema = dataset.schema.model_dump(mode="json")
    return {"rows": len(dataset.values), "schema": schema, "notes": list(dataset.notes), "problem": None}


if __name__ == "__main__":
    Lifeline().tell(**_read())
