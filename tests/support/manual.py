"""The manual's pages and their code blocks. docs/contributing.md describes the comments that mark a block."""

import re
from math import isclose
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [
    path.relative_to(ROOT).as_posix() for glob in ("*.md", "docs/**/*.md") for path in sorted(ROOT.glob(glob))
]

FENCED = re.compile(r"^(?:<!-- (.*) -->\n)?```(\w*)\n((?s:.*?))^```\n*", re.MULTILINE)
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"


class Block(NamedTuple):
    """A fenced code block, with the comment above it and the output block that follows it."""

    comment: str
    language: str
    text: str
    output: "Block | None"

    @property
    def runs(self):
        """Whether the tests run this block."""
        return self.language in ("sh", "python") and not self.comment.startswith("not run: ")


def read(page):
    """A page's text."""
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page):
    """A page's code blocks, in order."""
    matches = list(FENCED.finditer(read(page)))
    outputs = {each.start(): Block(*each.groups(""), None) for each in matches if each[2] in ("text", "json")}
    return [Block(*each.groups(""), outputs.get(each.end())) for each in matches]


def output_matches(output, printed):
    """Whether `printed` matches an output block. `...` matches anything, and numbers follow its comment."""
    pattern, numbers = r"\s*", []
    for gap, number, other in re.findall(rf"(\.\.\.)|({_NUMBER})|(\S)", output.text):
        pattern += (".*?" if gap else f"((?>{_NUMBER}))" if number else re.escape(other)) + r"\s*+"
        numbers += [number] if number else []
    match = re.fullmatch(pattern, printed, re.DOTALL)
    if not match or output.comment == "numbers vary":
        return bool(match)
    pairs = zip(numbers, match.groups(), strict=True)
    if not output.comment:
        return all(shown == real for shown, real in pairs if "." not in shown)
    percent, slack = re.fullmatch(r"numbers within (\d+)%(?: or (\S+))?", output.comment).groups(0)
    return all(isclose(*map(float, pair), rel_tol=int(percent) / 100, abs_tol=float(slack)) for pair in pairs)
