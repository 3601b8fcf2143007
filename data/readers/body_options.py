"""How a request says that its file is to be read, and how messages name those options to it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from pydantic import Field

from ...api.errors import LatentryError
from .options import FILE_SETTINGS, ReadOptions

QUERY_OPTIONS = ("na", *FILE_SETTINGS, "lines")
"""The `BodyOptions` that a caller may set."""

_FLAGS = "|".join(name.replace("_", "-") for name in ("na", *FILE_SETTINGS))
_VALUE = r"""(?:'[^']*'|"[^"]*")+|\d+|\w+-first"""  # as `format_flag` writes one
_QUOTED = r"""(?<!\S)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""  # the user's own text
_FLAG = re.compile(rf"(?<= )--({_FLAGS})\b(?:[ =]({_VALUE})(?: or --\1 ({_VALUE}))?)?|{_QUOTED}")


class BodyOptions(ReadOptions):
    """The options for reading a request's file."""

    lines: bool = Field(default=False, description="Add the kept column `line`: each row's line in the file.")
    file_name: str = ""

    @cached_property
    def name(self) -> str:
        """What messages call the body."""
        return self.file_name or "the body"

    @cached_property
    def are_defaults(self) -> bool:
        """Whether nothing is given, or only the file's name."""
        return self.model_fields_set <= {"file_name"}


NO_OPTIONS = BodyOptions()


@contextmanager
def errors_naming_options() -> Iterator[None]:
    """Apply `flags_as_options` to an error that is raised in the block."""
    try:
        yield
    except LatentryError as error:
        error.args = (flags_as_options(str(error)),)
        raise


def flags_as_options(message: str) -> str:
    """A reader's message, with "--header-line 3" as "the option 'header_line' as 3"."""

    def reword(flag: re.Match[str]) -> str:
        if not flag[1]:
            return flag[0]
        option, values = f"the option '{flag[1].replace('-', '_')}'", list(filter(None, flag.groups()[1:]))
        return f"{option} as {' or '.join(values)}" if values else option

    return _FLAG.sub(reword, message)
