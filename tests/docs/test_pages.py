"""The manual's generated tables are current, and its links and file names are real."""

import re
import runpy

import pytest

from support.manual import FENCED, PAGES, ROOT, read


def prose(page):
    """A page's text without its code blocks."""
    return FENCED.sub("", read(page))


def links(page):
    """Each relative link, as a file and an anchor."""
    for target in re.findall(r'(?:\]\(|src=")([^)" ]+)[)"]', prose(page)):
        if "://" not in target:
            file, _, anchor = target.partition("#")
            yield (((ROOT / page).parent / file) if file else ROOT / page).resolve(), anchor


def anchors(page):
    """The anchors of a page's headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_catalogue_and_the_reference_tables_are_current():
    files = runpy.run_path(str(ROOT / "docs" / "generate.py"))["generate"]()
    stale = [path.name for path, text in files.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "Run `python docs/generate.py`."


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


@pytest.mark.parametrize("page", PAGES)
def test_the_source_files_that_a_page_names_exist(page):
    folders = "api|benchmarks|cli|data|deploy|docs|jobs|metrics|models|proto|reports|service|tests|training"
    paths = re.findall(rf"`((?:{folders})/[a-z_./]*)`", prose(page))
    assert not [path for path in paths if not (ROOT / path).exists()]


def test_every_page_can_be_reached_from_the_readme():
    near = {file for file, _ in links("README.md") if file.suffix == ".md"}
    reached = near | {file for page in near for file, _ in links(page)}
    assert not [page for page in PAGES if page != "README.md" and (ROOT / page).resolve() not in reached]
