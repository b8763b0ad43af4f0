"""Keeps a table from growing with what a sandbox does."""

from itertools import islice
from typing import Any


def forget_oldest(table: dict[Any, Any], limit: int) -> None:
    if len(table) > limit:
        for key in list(islice(table, len(table) - limit)):
            table.pop(key, None)
