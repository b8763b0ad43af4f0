"""Replaces a secret in the name of a file or a host with a pseudonym.

Rules tell files apart by name, follow them through renames, and match them with patterns. So, unlike `[redacted]`:

- a name always gets the same pseudonym, in whatever folder or run, and two names never get the same one;
- a name that already looks like a pseudonym gets one too, so that none can be forged. Apply this exactly once;
- slashes, a key's prefix, and endings such as `_test.py` stay.
"""

import functools
import hashlib
import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from observer.secrets.shapes import PREFIXES, Span, key_pattern, keys_in, looks_random, merged, occurrences

PSEUDONYM = re.compile(rb"redacted-[0-9a-f]{32}")

# Settings such as `token=` appear in names when wget saves a URL with its query.
_SETTINGS = [
    spelling + b"="
    for word in (b"token", b"secret", b"password", b"passwd", b"key", b"signature", b"credential", b"sig")
    for spelling in (word, word.title(), word.upper())
]
_SETTING = re.compile(rb"(?:%b)([\w%%+~-]{8,})" % b"|".join(_SETTINGS))
_URL_PASSWORD = re.compile(rb"://[^/:@]{0,256}:([^/]{1,256})@")
_ENDING = re.compile(rb"(?:(?:[_.-][a-z]{1,16}){1,3}|Tests?|TestCase|Spec|IT)\Z")
_LONGEST_ENDING = 51

HINTS = (*PREFIXES, *_SETTINGS, b"redacted-", b"://")
"""Apart from known values, whatever is replaced begins with one of these, and `begins_secret` is true there."""


def begins_secret(data: bytes, at: int) -> bool:
    """Whether a secret may begin at `at` in serialized events.

    The name's end is not known, so this errs towards yes.
    """
    if any(byte & 7 == 2 or byte >= 0x80 for byte in data[max(at - 3, 0) : at - 1]):
        data, at = data[at : at + 1024], 0  # The bytes before it may look like letters, but be a field's tag and size.
    return any(each.match(data, at, at + 1024) for each in (key_pattern(), _SETTING, PSEUDONYM, _URL_PASSWORD))


def hide_in_name(path: bytes, known: Collection[bytes] = (), public: bytes = b"") -> bytes:
    """Replaces the secrets in a path. `public` is the text of the policy.

    A secret that the policy spells out stays. So does a secret whose pseudonym the policy's patterns would match
    differently.
    """
    if not (any(_secrets_in(path, known)) or PSEUDONYM.search(path)):
        return path
    return b"/".join([_hide_in_component(name, known, public) for name in path.split(b"/")])


def hide_in_link_target(target: bytes, known: Collection[bytes] = (), public: bytes = b"") -> bytes:
    """Like `hide_in_name`, but also hides a password in a URL, since a link's target may be one."""
    target = hide_in_name(target, known, public)
    return _replaced(target, [url.span(1) for url in _URL_PASSWORD.finditer(target)], slowly=())


def _hide_in_component(name: bytes, known: Collection[bytes], public: bytes) -> bytes:
    forged = [found.span() for found in PSEUDONYM.finditer(name)]
    secrets = [(start, end) for start, end in _secrets_in(name, known) if name[start:end] not in public]
    hidden = _replaced(name, [*forged, *secrets], known)
    if secrets and any(fnmatchcase(name, glob) != fnmatchcase(hidden, glob) for glob in _globs(public)):
        return _replaced(name, forged, known)
    return hidden


def _secrets_in(name: bytes, known: Collection[bytes]) -> Iterator[Span]:
    yield from occurrences(known, name)
    settings = (setting for setting in _SETTING.finditer(name) if looks_random(setting[1]))
    for found in (*keys_in(name), *settings):
        start, end = found.span(found.lastindex or 0)
        ending = _ENDING.search(name, max(start + 1, end - _LONGEST_ENDING), end)
        yield start, ending.start() if ending else end


def _replaced(name: bytes, spans: list[Span], slowly: Collection[bytes]) -> bytes:
    pieces: list[bytes] = []
    at = 0
    for start, end in merged(spans):
        secret = name[start:end]
        digest = _slow_digest(secret) if secret in slowly else hashlib.sha256(secret).hexdigest()
        pieces += (name[at:start], b"redacted-", digest[:32].encode())
        at = end
    return b"".join([*pieces, name[at:]])


@functools.lru_cache(1024)
def _slow_digest(value: bytes) -> str:
    """A hash that is costly to guess, since a variable may hold a password that a person chose.

    A sandbox cannot add such values, so it cannot use this to slow the observer.
    """
    return hashlib.pbkdf2_hmac("sha256", value, b"sandbox-observer", 100_000).hex()


@functools.lru_cache(16)
def _globs(policy: bytes) -> frozenset[bytes]:
    """Every path component with a wildcard in a policy's text. Taking other words for patterns does little harm."""
    words = re.findall(rb"[^\s/'\",]+", policy)
    bare = (word.lstrip(b"[{").rstrip(b"]}:") for word in words)
    return frozenset(word for word in (*words, *bare) if re.search(rb"[*?]|.\[", word))
