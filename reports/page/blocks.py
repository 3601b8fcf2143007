"""The parts of a page. They hold plain text and `data:` images, never markup: the template escapes it all."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """A sentence for the top of the page: what was found, or a reason to trust it or to doubt it."""

    text: str
    evidence: str = ""
    tone: Literal["found", "good", "doubt"] = "found"


def trust(text: str, evidence: str = "") -> Finding:
    return Finding(text, evidence, "good")


def doubt(text: str, evidence: str = "") -> Finding:
    return Finding(text, evidence, "doubt")


@dataclass(kw_only=True)
class Block:
    """The template draws each subclass with the macro of the same name."""

    title: str = ""
    caption: str = ""
    half: bool = False  # of a wide page, so that two lie side by side


@dataclass
class Cell:
    text: str
    note: str = ""  # in small print below
    style: Literal["", "number", "faint", "prose"] = ""
    marked: bool = False
    bar: float | None = None  # from 0 to 1


def number(text: str) -> Cell:
    return Cell(text, style="number")


@dataclass
class Table(Block):
    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]  # a string is prose, which may wrap
    joined: Collection[int] = ()  # the rows that belong with the one above


class Key(NamedTuple):
    """An entry of a legend."""

    text: str
    colour: str
    sign: str = "■"


class Scale(NamedTuple):
    """The legend of a run of colours."""

    colours: Sequence[str]
    low: str
    high: str


class Chart(NamedTuple):
    title: str
    image: str
    keys: Sequence[Key] = ()
    scale: Scale | None = None
    caption: str = ""


@dataclass
class Charts(Block):
    charts: Sequence[Chart]
    size: Literal["small", "compact", "medium", "large", "full"] = "large"
    keys: Sequence[Key] = ()  # that all of them share


class Strip(NamedTuple):
    """A line of small images. `notes` go under them."""

    label: str
    images: Sequence[str]
    notes: Sequence[str] = ()


@dataclass
class Strips(Block):
    strips: Sequence[Strip]
    led: bool = False  # whether each strip's first image is what the others answer


class Card(NamedTuple):
    key: Key
    share: float
    size: str
    lines: Sequence[tuple[str, str]]  # a statement, and its evidence
    images: Sequence[str] = ()


@dataclass
class Cards(Block):
    cards: Sequence[Card]


@dataclass
class Section:
    title: str
    findings: list[Finding] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    highlights: list[Finding] = field(default_factory=list)  # for the summary alone: the blocks say as much
