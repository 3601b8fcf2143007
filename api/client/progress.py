"""A progress bar that shows only to a person, and only once they have had to wait."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(**style: Any) -> "tqdm[Any]":
    in_notebook = "ipykernel" in sys.modules  # whose output is not a terminal, but is watched
    return tqdm(delay=1, leave=False, disable=False if in_notebook else None, **style)
