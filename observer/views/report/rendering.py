"""Fills the page templates. The sandbox's text reaches a page only escaped, or as JSON that is never markup."""

import base64
import hashlib
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from observer import __version__
from observer.text import printable
from observer.views import summary, words


def render(template: str, scripts: Sequence[str], styles: Sequence[str], **values: Any) -> str:
    script, style = ("\n".join(map(_asset, names)) for names in (("common.js", *scripts), ("report.css", *styles)))
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; base-uri 'none'; "
        "form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    )
    page = _templates().get_template(template)
    return page.render(script=Markup(script), style=Markup(style), policy=Markup(policy), **values)


@cache
def _asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text(encoding="utf-8")


def _source(inline: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(words=words, summary=summary, version=__version__)
    environment.filters["with_code"] = _with_code
    environment.filters["date"] = lambda time: datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    return environment


def _with_code(message: str) -> Markup:
    """Turns the parts of a message that are between backticks into <code> elements."""
    parts = re.split("`([^`]+)`", printable(message))
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts))


def _shown(value: object) -> object:
    """Makes every text in a page printable.

    HTML escaping alone would let through characters that reverse or hide text.
    """
    return printable(value) if isinstance(value, str | bytes) and not isinstance(value, Markup) else value
