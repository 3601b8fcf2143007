"""python measured.py [--no-bfloat16] SCRIPT.py|MODULE ARGUMENTS...: runs it, then prints its peak megabytes.

The figure that the system reports to a parent would include that parent's own memory.
"""

import atexit
import re
import runpy
import sys
from pathlib import Path


def _report() -> None:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(int(kibibytes) * 1024 / 1e6)


if __name__ == "__main__":
    atexit.register(_report)
    del sys.argv[0], sys.path[0]
    if sys.argv[0] == "--no-bfloat16":
        import latentry.training  # noqa: F401 (it sets up OpenMP, and so comes before torch)

        __import__("torch").cpu._is_avx512_bf16_supported = lambda: False
        del sys.argv[0]
    run = runpy.run_path if sys.argv[0].endswith(".py") else runpy.run_module
    run(sys.argv[0], run_name="__main__")
