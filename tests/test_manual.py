"""The manual's links lead somewhere, and its pages can all be reached."""

import re

import pytest

from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", page.read_text()) if "://" not in link]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    assert page.parent == ROOT or f"docs/{page.name}" in links(ROOT / "README.md")
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_concepts_define_each_term_once():
    terms = re.findall(r"\*\*(.+?)\*\*", (ROOT / "docs/concepts.md").read_text().lower().replace("\n", " "))
    assert len(terms) == len({*terms}) > 0
