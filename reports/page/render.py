"""Sections as one HTML file, which loads nothing and runs nothing."""

from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from .blocks import Section
from .wording import inert


def _without_controls(value: Any) -> Any:
    return inert(value) if type(value) is str else value  # a macro's markup is a subclass


_TEMPLATES = Environment(
    loader=PackageLoader(__name__, ""),
    autoescape=True,
    finalize=_without_controls,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(title: str, about: str, facts: Sequence[str], sections: Sequence[Section]) -> str:
    anchored = {section.title.lower().replace(" ", "-"): section for section in sections}
    page = _TEMPLATES.get_template("page.html")
    return page.render(title=title, about=about, facts=facts, sections=anchored)
