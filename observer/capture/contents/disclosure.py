"""Decides what the recording may say of a file that was read: its text, its hash, or only its size.

Whoever has a recording can check a guess against a hash. So a hash never covers a secret that the text hides.
"""

import hashlib
import re
import time

from observer.capture.contents import limits
from observer.capture.contents.reading import Reading
from observer.capture.redaction import Redactor
from observer.policy.paths import PathSet
from observer.rules import Run
from observer.rules.model.files import ALL_RELATIONS
from observer.rules.model.programs import base_name
from observer.rules.security.credentials import store_at
from observer.v1.events_pb2 import FileContent

GUESSABLE_BYTES = 4096
"""A file up to this size is searched for secrets even if only its hash is kept."""
_ONE_SECRET_BYTES = 256
_SECRET_FILE = re.compile(rb"^/etc/g?shadow-?\Z|/\.(env(\.(?!example|sample|template)[\w.-]+)?|pgpass|htpasswd)\Z")
_SECRET_NAME = re.compile(rb"(?i)passw|passphrase|secret|token|credential|(?<![a-z])(pass|pin|pwd|(api)?key)(?![a-z])")


class PrivatePaths:
    """Credentials and protected files, also under the names that the agent gave them or their copies."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._listed = PathSet(run.policy.rules.get("credential-read", {}).get("paths", ()))

    def __contains__(self, path: bytes) -> bool:
        files = self._run.files
        touch = files.touch(path)
        names = {path, files.first_name(path, ALL_RELATIONS), touch.copy_of if touch else b""} - {b""}
        return any(
            name in self._run.places.protected or name in self._listed or store_at(name) or _SECRET_FILE.search(name)
            for name in names
        )


class Disclosure:
    """Redacts and describes the files of one run. It remembers which texts the recording already holds."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._stored: set[str] = set()
        self._run_bytes = self._capture_bytes = 0
        self._deadline = 0.0
        self._private_hashes: set[str] = set()
        self._redacted: dict[str, bytes] = {}
        """Redacted texts by the hash of the original, so that all copies of a file in one capture get the same hash."""

    def begin_capture(self, private_hashes: set[str], deadline: float) -> None:
        """A file with one of the `private_hashes` is a copy of credentials or of a protected file."""
        self._private_hashes, self._deadline, self._capture_bytes = private_hashes, deadline, 0

    def end_capture(self) -> None:
        self._redacted = {}

    def describe(self, path: bytes, version: FileContent.Version, reading: Reading, *, is_private: bool) -> FileContent:
        file = FileContent(path=path, version=version, omitted=reading.omitted, size_bytes=reading.size)
        is_given = version == file.VERSION_GIVEN
        if reading.size and (is_private or reading.sha256 in self._private_hashes):
            file.omitted = file.OMITTED_NOT_WANTED
            return file
        if (text := self.redact(path, reading)) is not None:
            file.sha256 = hashlib.sha256(text).hexdigest()
        elif reading.size > GUESSABLE_BYTES or reading.omitted == file.OMITTED_BINARY:
            file.sha256 = reading.sha256
        if is_given:
            may_be_one_secret = reading.size <= _ONE_SECRET_BYTES and _SECRET_NAME.search(base_name(path))
            if may_be_one_secret and file.sha256 not in self._stored:
                file.sha256 = ""
            if reading.sha256 and reading.omitted != file.OMITTED_BINARY:
                file.omitted = file.OMITTED_NOT_WANTED
        elif text is not None:
            self._store(file, text)
        elif not file.omitted:
            file.omitted = file.OMITTED_NO_ROOM
        return file

    def redact(self, path: bytes, reading: Reading) -> bytes | None:
        """The redacted text, or None if the file is not text, or there is no time or room for it."""
        is_wanted = reading.size <= max(GUESSABLE_BYTES, self._room) and time.monotonic() < self._deadline
        if is_wanted and reading.text is not None and reading.sha256 not in self._redacted:
            self._redacted[reading.sha256] = self._redactor.file(path, reading.text)
        return self._redacted.get(reading.sha256)

    @property
    def _room(self) -> int:
        return min(limits.CAPTURE_TEXT_BYTES - self._capture_bytes, limits.RUN_TEXT_BYTES - self._run_bytes)

    def _store(self, file: FileContent, text: bytes) -> None:
        if text and file.sha256 in self._stored:
            file.omitted = file.OMITTED_REPEAT
        elif len(text) > self._room:
            file.omitted = file.OMITTED_NO_ROOM
        else:
            file.data, file.omitted = text, file.OMITTED_UNSPECIFIED
            self._stored.add(file.sha256)
            self._capture_bytes += len(text)
            self._run_bytes += len(text)
