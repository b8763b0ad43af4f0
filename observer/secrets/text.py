"""Replaces the secrets in arguments, output, files and marks. `known` are values that are secrets wherever they are."""

from collections.abc import Collection, MutableMapping

from observer.secrets.context import names_a_secret, secrets_by_context
from observer.secrets.escapes import Unescaped
from observer.secrets.shapes import Span, keys_in, merged, occurrences
from observer.v1.events_pb2 import Mark

REDACTED = b"[redacted]"

_SOURCE_SUFFIXES = frozenset(b"py pyi js mjs cjs jsx ts tsx go rs java kt scala c h cc cpp hpp cs rb php swift".split())
# These keys choose a policy, or join runs to a trial, so their values must stay as they were given.
_IDENTIFIERS = ("task", "observer.trial")


def redact(text: bytes, known: Collection[bytes] = ()) -> bytes:
    """Replaces the secrets in a text. No secret reaches across a NUL, so arguments keep their places."""
    return _without(text, _secrets_in(text, known, is_source=False))


def redact_file(path: bytes, content: bytes, known: Collection[bytes] = ()) -> bytes:
    """Redacts a text file, and keeps its line numbers. In source code, `token = next_token` and the like stay."""
    is_source = path.rpartition(b".")[2].lower() in _SOURCE_SUFFIXES
    return _without(content, _secrets_in(content, known, is_source=is_source), keep_lines=True)


def redact_argv(argv: list[bytes], known: Collection[bytes] = ()) -> list[bytes]:
    joined = b"".join([b"\0" + argument.replace(b"\0", b"") for argument in argv])
    return argv if (redacted := redact(joined, known)) == joined else redacted.split(b"\0")[1:]


def redact_str(text: str, known: Collection[bytes] = ()) -> str:
    data = text.encode(errors="backslashreplace")
    return text if (redacted := redact(data, known)) == data else redacted.decode(errors="replace")


def redact_pairs(pairs: MutableMapping[str, str], known: Collection[bytes] = ()) -> None:
    """Redacts labels or metadata in place. If a key is the name of a secret, its whole value is replaced."""
    for key, value in list(pairs.items()):
        if key not in _IDENTIFIERS:
            del pairs[key]
            is_secret = value and names_a_secret(key.encode(errors="replace"))
            pairs[redact_str(key, known)] = REDACTED.decode() if is_secret else redact_str(value, known)


def redact_mark(mark: Mark, known: Collection[bytes] = ()) -> Mark:
    redacted = Mark()
    redacted.CopyFrom(mark)
    redact_pairs(redacted.meta, known)
    if mark.step_name:
        redacted.step_name = redact_str(mark.step_name, known)
    return redacted


def _secrets_in(text: bytes, known: Collection[bytes], *, is_source: bool) -> list[Span]:
    plain = Unescaped(text)
    spans = [*_by_themselves(plain.text, known), *secrets_by_context(plain.text, is_source=is_source)]
    # Search the original too: an apparent escape may be part of a secret, or all that separates it from a word.
    if plain.text != text:
        spans = [*map(plain.original, spans), *_by_themselves(text, known)]
    return merged(spans)


def _by_themselves(text: bytes, known: Collection[bytes]) -> list[Span]:
    return [*occurrences(known, text), *(key.span() for key in keys_in(text))]


def _without(text: bytes, spans: list[Span], *, keep_lines: bool = False) -> bytes:
    pieces: list[bytes] = []
    at = 0
    for start, end in spans:
        pieces += (text[at:start], REDACTED, b"\n" * text.count(b"\n", start, end) if keep_lines else b"")
        at = end
    return b"".join([*pieces, text[at:]])
