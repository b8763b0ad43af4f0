"""The links in the README and in docs/."""

import re
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.machine import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    """The file and the anchor of each relative link and picture."""
    for token in tokens(page):
        for child in token.children or ():
            if child.type in ("link_open", "image"):
                url = urlsplit(child.attrs.get("href", child.attrs.get("src")))
                if not url.scheme:
                    yield (page.parent / unquote(url.path or page.name)).resolve(), url.fragment


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    titles = [found[index + 1].content for index, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_every_link_resolves(page):
    dead = [(file, name) for file, name in links(page) if not file.exists() or (name and name not in anchors(file))]
    assert dead == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) - {file for file, _ in links(PAGES[0])} == set()
