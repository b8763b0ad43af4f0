"""Prints the answer to a query, as the rows come."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size

from observer.text import printable
from observer.views.query.database import Answer

_ROWS_THAT_SET_WIDTHS = 1000
_MAX_PADDING = 80
_MIN_WIDTH = 16
_GAP = "  "


def json_lines(answer: Answer) -> Iterator[str]:
    keys = _distinct(answer.columns)
    return (json.dumps(dict(zip(keys, row, strict=True))) for row in answer.rows)


def table_lines(answer: Answer, width: int | None) -> Iterator[str]:
    """With a `width`, as a terminal has, the widest columns are cut to fit it. Otherwise nothing is cut."""
    first = [answer.columns, *itertools.islice(answer.rows, _ROWS_THAT_SET_WIDTHS)]
    columns = list(zip(*first, strict=True))
    numeric = [{type(value) for value in column[1:]} - {type(None)} in ({int}, {float}) for column in columns]
    widths = [max(cell_len(_cell(value)) for value in column) for column in columns]
    limit = _MAX_PADDING if width is None else _widest_that_fits(widths, width)
    for row in itertools.chain(first, answer.rows):
        cells = []
        for value, own_width, is_number in zip(row, widths, numeric, strict=True):
            text = _cell(value)
            if width is not None and not is_number and cell_len(text) > limit:
                text = set_cell_size(text, limit - 1) + "…"
            padding = " " * (min(own_width, limit) - cell_len(text))
            cells.append(padding + text if is_number else text + padding)
        yield _GAP.join(cells).rstrip()


def _widest_that_fits(widths: Sequence[int], room: int) -> int:
    """The widest column that lets the table fit. If no width does, lines wrap anyway, so the limit is generous."""
    room -= len(_GAP) * (len(widths) - 1)
    limits = range(room, _MIN_WIDTH - 1, -1)
    return next((limit for limit in limits if sum(min(width, limit) for width in widths) <= room), _MAX_PADDING)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        value = round(value, 6) or value
    return printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _distinct(names: Sequence[str]) -> list[str]:
    """Numbers repeated column names. A join can give two columns one name, but a JSON object needs distinct keys."""
    keys: list[str] = []
    for name in names:
        numbered = (f"{name}_{number}" for number in itertools.count(1))
        keys.append(next(key for key in numbered if key not in (*keys, *names)) if name in keys else name)
    return keys
