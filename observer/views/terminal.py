"""Prints lines that have colours."""

import os
import sys
from collections.abc import Iterable
from typing import TextIO

import click


def echo(lines: Iterable[str], file: TextIO | None = None) -> None:
    """Prints to `file`, by default standard output. Colours stay only on a terminal, and only without NO_COLOR."""
    if lines := list(lines):
        click.echo("\n".join(lines), file or sys.stdout, color=False if os.environ.get("NO_COLOR") else None)
