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
    comment: str
    language: str
    text: str
    output: "Block | None"

    @property
    def runs(self):
        return self.language in ("sh", "python") and not self.comment.startswith("not run: ")


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page):
    found = list(FENCED.finditer(read(page)))
    outputs = {each.start(): Block(*each.groups(""), None) for each in found if each[2] in ("text", "json")}
    return [Block(*each.groups(""), outputs.get(each.end())) for each in found]


def shows(output, printed):
    """Whether an output block is a true picture of what was printed."""
    pattern, numbers = r"\s*", []
    for gap, number, other in re.findall(rf"(\.\.\.)|({_NUMBER})|(\S)", output.text):
        pattern += (".*?" if gap else f"((?>{_NUMBER}))" if number else re.escape(other)) + r"\s*+"
        numbers += [number] if number else []
    found = re.fullmatch(pattern, printed, re.DOTALL)
    if not found or output.comment == "numbers vary":
        return bool(found)
    pairs = zip(numbers, found.groups(), strict=True)
    if not output.comment:
        return all(shown == real for shown, real in pairs if "." not in shown)
    percent, slack = re.fullmatch(r"numbers within (\d+)%(?: or (\S+))?", output.comment).groups(0)
    return all(isclose(*map(float, pair), rel_tol=int(percent) / 100, abs_tol=float(slack)) for pair in pairs)
