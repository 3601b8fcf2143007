"""The findings and blocks that make up a page, and their rendering as HTML that loads and runs nothing.

They hold plain text and `data:` images, never markup: the templates escape everything.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from ...models.formatting import replace_controls


class Finding(NamedTuple):
    """A sentence for a section and the page's summary: a fact, or a reason to trust or doubt the model."""

    text: str
    evidence: str = ""
    tone: Literal["found", "good", "doubt"] = "found"
    summary_only: bool = False  # because the section's blocks say as much


def trust(text: str, evidence: str = "") -> Finding:
    """Report a check that the model passed."""
    return Finding(text, evidence, "good")


def doubt(text: str, evidence: str = "") -> Finding:
    """Report a check that the model failed."""
    return Finding(text, evidence, "doubt")


@dataclass(kw_only=True)
class PageBlock:
    """A titled part of a section. `blocks.html` draws each subclass with the macro of the same name."""

    title: str = ""
    caption: str = ""
    half: bool = False  # the width of a wide page, so that two lie side by side
    folded: bool = False  # only its title shows, until it is opened


Content = Iterator[Finding | PageBlock]  # what a section yields


class Cell(NamedTuple):
    """A cell of a `Table`."""

    text: str
    note: str = ""  # in small print below
    style: Literal["", "number", "faint", "prose", "passage"] = ""
    marked: bool = False
    bar: float | None = None  # its length, from 0 to 1


def number(text: str) -> Cell:
    """Make a cell that is aligned as a number."""
    return Cell(text, style="number")


@dataclass
class Table(PageBlock):
    """An HTML table."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]  # a string is prose, which may wrap
    joined: Collection[int] = ()  # the rows that belong with the one above


class LegendKey(NamedTuple):
    """An entry of a legend."""

    text: str
    colour: str
    sign: str = "■"


class ColourBar(NamedTuple):
    """The legend of a colour map, with a label for each end."""

    colours: Sequence[str]
    low: str
    high: str


class Chart(NamedTuple):
    """One image and its legend."""

    title: str
    image: str
    keys: Sequence[LegendKey] = ()
    scale: ColourBar | None = None
    caption: str = ""


@dataclass
class Charts(PageBlock):
    """A grid of charts."""

    charts: Sequence[Chart]
    size: Literal["small", "compact", "medium", "large", "full"] = "large"
    keys: Sequence[LegendKey] = ()  # that all of them share


class Strip(NamedTuple):
    """A line of small images. `notes` go under them."""

    label: str
    images: Sequence[str]
    notes: Sequence[str] = ()


@dataclass
class Strips(PageBlock):
    """Lines of small images, one above another."""

    strips: Sequence[Strip]
    frame_first: bool = False  # whether each line's first image is set apart


class Card(NamedTuple):
    """The description of one cluster."""

    key: LegendKey
    name: str
    share: float
    size: str
    lines: Sequence[tuple[str, str]]  # a statement, and its evidence
    images: Sequence[str] = ()


@dataclass
class Cards(PageBlock):
    """A grid of cards."""

    cards: Sequence[Card]


_TEMPLATES = Environment(
    loader=PackageLoader(__name__, ""),
    autoescape=True,
    # Not `isinstance`: a macro's markup is a subclass of str, and must stay one.
    finalize=lambda value: replace_controls(value) if type(value) is str else value,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(
    title: str, about: str, facts: Sequence[str], contents: Mapping[str, Sequence[Finding | PageBlock]]
) -> str:
    """Return the HTML page. `contents` is by each section's title, and an empty section is left out."""
    sections = {
        heading.lower(): {
            "title": heading,
            "findings": [part for part in parts if isinstance(part, Finding)],
            "blocks": [part for part in parts if isinstance(part, PageBlock)],
        }
        for heading, parts in contents.items()
        if parts
    }
    page = _TEMPLATES.get_template("page.html")
    return page.render(title=title, about=about, facts=facts, sections=sections)
