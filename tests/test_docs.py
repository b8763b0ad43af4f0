"""The README and docs/ against the product: their links, their examples, and their lists of causes."""

import ast
import importlib
import json
import re
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from observer.events.messages import GAP_REASONS
from observer.rules.registry import BUILT_IN
from observer.views.gaps import NEXT_STEPS
from tests.support.machine import CHECKOUT
from tests.support.manual import PAGES, example_verdict, refreshed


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_the_output_for_the_example_runs_is_current(page):
    assert page.read_text() == refreshed(page.read_text()), "run `make docs`"


def test_the_manual_shows_a_whole_verdict_and_explains_each_key():
    _, shown, explanation = re.split(r"```json\n(.*?)```", (CHECKOUT / "docs/verdict.md").read_text(), flags=re.DOTALL)
    verdict = json.loads(shown)
    assert verdict == example_verdict(), "run `make docs`"
    assert {*verdict, *verdict["findings"][0]} - set(re.findall(r"`(\w+)`", explanation)) == set()


def first_column(heading):
    """The names in the first column of the tables in one section of docs/inconclusive.md."""
    section = (CHECKOUT / "docs/inconclusive.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return set(re.findall(r"`([\w-]+)`", " ".join(re.findall(r"^\|(.*?)\|", section, re.MULTILINE))))


def reasons_in_the_code():
    """The protocol lists the reasons of gap events. The other gaps are named at the place that makes them."""
    yield from set(GAP_REASONS.values()) - {"unspecified"}
    for file in (CHECKOUT / "observer").rglob("*.py"):
        if "gap" not in (source := file.read_text()).lower():
            continue
        for call in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)):
            callee, reason = ast.unparse(call.func), None
            if callee.endswith(("add_gap", "gaps.add")) or (file.name, callee) == ("gaps.py", "self.add"):
                reason = next((each for each in call.args[:2] if isinstance(each, ast.Constant)), None)
            elif callee.endswith("Gap") or (file.name, callee) == ("gaps.py", "cls"):
                reason = next((each.value for each in call.keywords if each.arg == "reason"), None)
            if isinstance(reason, ast.Constant):
                yield reason.value
            elif isinstance(reason, ast.Name) and reason.id.isupper():
                module = ".".join(file.relative_to(CHECKOUT).with_suffix("").parts)
                yield getattr(importlib.import_module(module), reason.id)


def test_every_reason_for_a_gap_is_explained_and_has_a_next_step():
    assert first_column("Inconclusive runs") == set(reasons_in_the_code()) == set(NEXT_STEPS)


def test_every_rule_that_can_compromise_a_run_is_explained():
    assert first_column("Compromised runs") == {rule.name for rule in BUILT_IN if rule.compromises}


def test_the_files_that_the_architecture_names_exist():
    paths = re.findall(r"`(\w+/[\w/.]*)`", (CHECKOUT / "docs/architecture.md").read_text())
    assert len(paths) > 40
    assert [
        path for path in paths if not (CHECKOUT / path).exists() and not (CHECKOUT / "observer" / path).exists()
    ] == []
