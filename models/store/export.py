"""A version's graphs in a folder of the user's, with a manifest that lays out their inputs."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from ...api.errors import BrokenBundle, Conflict
from ..format import manifest_fields

if TYPE_CHECKING:
    from ..manifest import Manifest

_MANIFEST = "manifest.json"


def write_export(manifest: "Manifest", graphs: Mapping[str, bytes], folder: Path) -> list[Path]:
    """An earlier export is replaced whole, so that no other model's graph is left among these."""
    summary = {"format": manifest.format, **manifest.summary()}
    files = {**graphs, _MANIFEST: orjson.dumps(summary, option=orjson.OPT_INDENT_2)}
    earlier = _exported(folder)
    for path in (folder / file for file in files):
        if path.exists() and path not in earlier:
            raise Conflict(f"{path} is not from an earlier export; move it, or export to another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path in earlier:
        path.unlink()
    for file, content in reversed(files.items()):  # the manifest first, to own up to an interrupted export
        (folder / file).write_bytes(content)
    return [folder / file for file in files]


def _exported(folder: Path) -> list[Path]:
    with suppress(FileNotFoundError, BrokenBundle):
        with manifest_fields((folder / _MANIFEST).read_bytes(), "the export") as fields:
            graphs = [path for path in folder.glob("*.onnx") if path.stem in fields["graphs"]]
        if "bundle" not in fields:  # which a store's own manifest has
            return [*graphs, folder / _MANIFEST]
    return []
