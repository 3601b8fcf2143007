"""Parsing a report's HTML, and the checks that every report must pass."""

import re
from base64 import b64decode
from html.parser import HTMLParser
from io import BytesIO
from xml.etree import ElementTree

from PIL import Image

from latentry.data.readers.training_set import load_dataset
from latentry.reports.report import make_report

_VOID = {"img", "link", "meta"}
# The sections that a report has for each graph of the model.
_SECTIONS = {
    "encode": {"map", "neighbours"},
    "cluster": {"clusters"},
    "reconstruct": {"anomalies", "decoder"},
    "generate": {"samples"},
    "predict": {"predictions"},
}


class Element:
    """An HTML element, whose children are elements and strings."""

    def __init__(self, tag, attributes=()):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    def all(self, tag=None, with_class=None):
        """The descendants with this tag and this class; None matches any."""
        found = []
        for child in self.children:
            if isinstance(child, Element):
                classes = (child.attributes.get("class") or "").split()
                if tag in (None, child.tag) and with_class in (None, *classes):
                    found.append(child)
                found += child.all(tag, with_class)
        return found

    @property
    def text(self):
        """All the text inside, with white space collapsed."""
        return " ".join(" ".join(getattr(child, "text", child) for child in self.children).split())

    def texts(self, tag=None, with_class=None):
        """The text of each descendant that `all` finds."""
        return [element.text for element in self.all(tag, with_class)]

    def block(self, title):
        """The one block with this title."""
        (block,) = (each for each in self.all("div", "block") if each.texts("h3") == [title])
        return block

    def table(self):
        """The rows of its table, each keyed by the header."""
        header, *rows = self.all("tr")
        return [dict(zip(header.texts("th"), row.all("td"), strict=True)) for row in rows]

    def pictures(self):
        """Each image, decoded: Pillow's for pixels, and the root element of a drawing."""
        pictures = []
        for image in self.all("img"):
            head, _, content = image.attributes["src"].partition(";base64,")
            assert head.startswith("data:image/")
            read = ElementTree.parse if "svg" in head else Image.open
            pictures.append(read(BytesIO(b64decode(content))))
        return pictures


class Page(HTMLParser):
    """A parsed report, with its sections by id and its summary's text by tone."""

    def __init__(self, html):
        super().__init__()
        self.html, self._open = html, [Element("")]
        self.feed(html)
        (self.root,) = self._open
        (self.body,) = self.root.all("body")
        self.sections = {section.attributes["id"]: section for section in self.body.all("section")}
        summary = self.body.all("main")[0].all("div")[0]
        self.found, self.good, self.doubts = (
            " ".join(summary.texts("li", tone)) for tone in ("found", "good", "doubt")
        )

    def handle_starttag(self, tag, attrs):
        """Open an element."""
        self._open[-1].children.append(element := Element(tag, attrs))
        if tag not in _VOID:
            self._open.append(element)

    def handle_endtag(self, tag):
        """Close the innermost element, which must have this tag."""
        assert self._open.pop().tag == tag

    def handle_data(self, data):
        """Add text to the innermost element."""
        self._open[-1].children.append(data)


def checked_report(store, model, data=None, **settings):
    """Make and parse a report, asserting that it has no script, outside link, broken image or NaN."""
    engine = store.load(model).engine
    dataset = None if data is None else load_dataset(data, schema=engine.schema)
    page = Page(make_report(store, engine, dataset, **settings))
    for element in page.root.all():
        assert element.tag not in ("script", "iframe", "object", "embed", "form", "base")
        assert not any(name.startswith("on") for name in element.attributes)
        assert element.attributes.get("href", "#").startswith(("#", "data:"))
    page.body.pictures()
    assert not re.search(r"\b(nan|inf|None)\b", page.body.text)
    return page


def check_report(store, model):
    """Assert that the model's report is sound, and has a section for each thing that the model does."""
    page, manifest = checked_report(store, model), store.manifest(model)
    sections = set().union(*(_SECTIONS.get(graph, ()) for graph in manifest.graphs))
    if manifest.data_schema.kind == "ratings":
        sections = sections - {"neighbours", "decoder", "samples"} | {"ratings"}
    assert page.sections.keys() >= sections | {"training", "data"}
    assert page.found and page.good + page.doubts
