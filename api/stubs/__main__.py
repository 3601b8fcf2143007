"""`python -m latentry.api.stubs PROTO_FOLDER OUT_FOLDER` compiles the stubs."""

import shutil
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

_HOME = "latentry/api/stubs"  # protoc derives the Python import path from the file's own


def compile_stubs(protos: Path, out: Path) -> None:
    """Compile the `.proto` files in `protos`, and write the stubs and the descriptor set to `out`."""
    with tempfile.TemporaryDirectory() as scratch:
        ours = [f"--{kind}_out={scratch}" for kind in ("python", "pyi", "grpc_python")]
        standard = [f"--descriptor_set_out={out / 'inference.binpb'}"]
        for flags, file in ((ours, "latentry.proto"), (standard, "inference.proto")):
            paths = [f"-I{_HOME}={protos}", f"-I{files('grpc_tools') / '_proto'}"]
            if protoc.main(["protoc", *paths, *flags, f"{_HOME}/{file}"]):
                sys.exit(f"{file} does not compile.")
        shutil.copytree(Path(scratch, _HOME), out, dirs_exist_ok=True)


if __name__ == "__main__":
    compile_stubs(*map(Path, sys.argv[1:]))
