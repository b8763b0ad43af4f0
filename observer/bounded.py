"""Keeps a table from growing with what a sandbox does."""

from typing import Any


def forget_oldest(table: dict[Any, Any], limit: int) -> None:
    while len(table) > limit:
        table.pop(next(iter(table)), None)
