"""Reads files and JSON that others wrote, within limits that keep a reader under 1 GB of memory.

A limit on bytes is not enough, since `{},` takes 25 times its size once it is parsed. So the memory that a text would
take is estimated first, from its punctuation.
"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from observer.errors import InputError

if TYPE_CHECKING:
    from pydantic import ValidationError

MAX_MEMORY = 640 << 20
MAX_VERDICT_BYTES = 128 << 20

_CHUNK_BYTES = 1 << 20
_MAX_MISTAKES = 10_000
# The most bytes that CPython spends for each punctuation character. Validation costs more, because it makes a model or
# an error of each value.
_PRICES = {b"{": 200, b"[": 100, b",": 80, b":": 140}
_PRICES_WITH_MODELS = {b"{": 3000, b"[": 100, b",": 350, b":": 140}
_FOUR_BYTE_CHARACTERS = [bytes([first]) for first in range(0xF0, 0xF5)]


class TooLarge(InputError):
    """The input is over a limit. The message gives only the cause, so the caller adds the object and the next step."""


def read_limited(source: Path | BinaryIO, limit: int) -> bytearray:
    """Reads a file or a stream. Raises `TooLarge` beyond `limit` bytes, so an endless source is safe."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            return read_limited(file, limit)
    data = bytearray()
    while chunk := source.read(_CHUNK_BYTES):
        data += chunk
        if len(data) > limit:
            raise TooLarge(f"it is over the limit of {limit >> 20} MiB")
    return data


def parse_json(data: bytes | bytearray | str, *, held: int = 0, for_models: bool = False) -> Any:
    """Takes UTF-8 or UTF-16, with or without a byte order mark. Raises what `json.loads` does, or `TooLarge`.

    `held` is the memory that the reader already uses. `for_models` says that all of the result will be validated.
    """
    if isinstance(data, str):
        data = data.encode(errors="surrogatepass")
    encoding = json.detect_encoding(data)
    if not encoding.startswith("utf-8"):
        _require(held + 6 * len(data))
        data, encoding = data.decode(encoding, "surrogatepass").encode(errors="surrogatepass"), "utf-8"
    _check_memory(data, held, _PRICES_WITH_MODELS if for_models else _PRICES)
    text = data.decode(encoding, "surrogatepass")
    del data
    return json.loads(text)


def kept_bytes(text: str) -> int:
    """About how much memory the valid models of a JSON text take, for a reader that keeps many."""
    return 4000 + sys.getsizeof(text) + 700 * text.count("{") + 70 * (text.count(",") + text.count("["))


def mistakes(error: "ValidationError") -> list[Any]:
    """Lists a validation's errors, unless there are very many. Listing them takes far more memory than finding them."""
    if error.error_count() > _MAX_MISTAKES:
        return [{"loc": (), "msg": f"it has over {_MAX_MISTAKES:,} mistakes"}]
    return error.errors(include_url=False)


def _check_memory(data: bytes | bytearray, held: int, prices: dict[bytes, int]) -> None:
    if held + len(data) * (10 + max(prices.values())) <= MAX_MEMORY:
        return
    # One emoji makes Python keep four bytes for every character of a string, and so of the whole text.
    width = 1 if data.isascii() else 4 if any(first in data for first in _FOUR_BYTE_CHARACTERS) else 2
    _require(held + len(data) * (width + min(width, 2)))
    needed, in_string, backslash = held + len(data) * width, False, b""
    string_bytes, string_width = 0, 1  # These describe the string that continues in the next chunk.
    for start in range(0, len(data), _CHUNK_BYTES):
        chunk = (backslash + data[start : start + _CHUNK_BYTES]).replace(b"\\\\", b"_").replace(b'\\"', b"_")
        backslash = b"\\" if chunk.endswith(b"\\") else b""
        pieces = chunk.split(b'"')
        structure, strings = b"".join(pieces[in_string::2]), pieces[not in_string :: 2]
        needed += sum(structure.count(symbol) * price for symbol, price in prices.items()) + len(chunk)
        needed += 4 * sum(map(len, filter(_is_wide, strings)))
        if in_string:  # If either part of a split string has wide characters, the whole string is wide.
            string_bytes, string_width = string_bytes + len(pieces[0]), 5 if _is_wide(pieces[0]) else string_width
            _require(needed + string_bytes * (string_width - 1))
            if len(pieces) > 1:
                needed += string_bytes * (string_width - 1)
        if len(pieces) > 1:
            string_bytes, string_width = len(pieces[-1]), 5 if _is_wide(pieces[-1]) else 1
        in_string ^= len(pieces) % 2 == 0
        _require(needed)


def _is_wide(string: bytes) -> bool:
    return not string.isascii() or (b"\\u" in string and string.count(b"\\u") > string.count(b"\\u00"))


def _require(needed: int) -> None:
    if needed > MAX_MEMORY:
        raise TooLarge(f"reading it would take more than the limit of {MAX_MEMORY >> 20} MiB of memory")
