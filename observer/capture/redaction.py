"""Takes secrets out of one sandbox's events before they are stored or judged."""

import functools
import re
import sys
from collections.abc import Iterable
from urllib.parse import quote_from_bytes

from google.protobuf.message import Message

from observer.bounded import forget_oldest
from observer.capture import native
from observer.secrets import names, text
from observer.secrets.text import REDACTED
from observer.v1.events_pb2 import Batch, Event, Mark

_MIN_SECRET_BYTES = 8
_MIN_BYTES_IN_NAME = 16  # a shorter value could be an ordinary word in a path
_MAX_SECRETS = 256
_MAX_CACHED_NAMES = 256
_HINT_BYTES, _MAX_HINTS = 16, 256  # as in hints.c

_SECRET_VARIABLE = re.compile(
    rb"(?:TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIALS?)(?:_|$)|(?:_|API)KEY$|(?:_|SSH)(?:PASS|PWD|PAT|AUTH)$"
    rb"|WEBHOOK(?:_URL)?$"
)
_URL_PASSWORD = re.compile(rb"\w{1,32}://[^/:@]*:([^/]+)@")
_PATH_ARGUMENT = re.compile(rb"(?=.*[/.])[\w./+@~-]+")
# The fields that hold no file or host name. Any other text is treated as a name, so a new field is covered too.
_NOT_NAMES = frozenset(
    f"observer.v1.{field}"
    for field in (
        *("Exec.argv", "Output.data", "UserEvent.text", "PrivilegedCall.source", "Event.mark", "Event.environment"),
        *(f"RunStart.{name}" for name in ("run_id", "name", "container_id", "image", "trial", "health_check", "host")),
        *("Mount.source", "ShellInput.text", "FileContent.data", "FileContent.sha256"),
    )
)


class Redactor:
    """Knows secrets by their form, and by value if the harness passed them to a step in its environment."""

    def __init__(self, public: bytes = b"") -> None:
        """A value that occurs in `public`, the policy, is never hidden, since that would blind a rule."""
        self._policy = self._public = public
        self._learned: dict[bytes, None] = {}
        self._in_text: list[bytes] = []
        self._in_names: list[bytes] = []
        self._names: dict[bytes, bytes] = {}

    def learn(self, environment: bytes) -> None:
        count = len(self._learned)
        for variable in environment.split(b"\0"):
            name, _, value = variable.partition(b"=")
            if url := _URL_PASSWORD.match(value):
                # A database's password is often its own name, which must stay readable.
                value = url[1] if value.count(url[1]) == 1 else b""
            elif not _SECRET_VARIABLE.search(name.upper()) or name.upper().endswith((b"_FILE", b"_PATH", b"_DIR")):
                continue
            if len(value) >= _MIN_SECRET_BYTES:
                self._learned[value] = None
        if len(self._learned) != count:
            forget_oldest(self._learned, _MAX_SECRETS)
            self._list_secrets()

    def text(self, data: bytes) -> bytes:
        return text.redact(data, self._in_text)

    def file(self, path: bytes, content: bytes) -> bytes:
        """The content of a whole text file. Its lines keep their numbers."""
        return text.redact_file(path, content, self._in_text)

    def argv(self, argv: list[bytes]) -> list[bytes]:
        redacted = text.redact_argv(argv, self._in_text)
        if redacted == argv and b"redacted-" not in b"".join(argv):
            return argv
        return [self._argument(*forms) for forms in zip(argv, redacted, strict=True)]

    def mark(self, mark: Mark) -> Mark:
        if mark.HasField("policy"):
            self._public = self._policy + b"\n" + mark.policy.encode()
            self._list_secrets()
        return text.redact_mark(mark, self._in_text)

    def hide_names(self, wire: bytes) -> bytes:
        """Replaces secrets in the names in a serialized Batch.

        Each event must pass this or `hide_names_in` exactly once.
        """
        if not self._may_hold_secret(wire):
            return wire
        batch = Batch.FromString(wire)
        self.hide_names_in(batch.events)
        return batch.SerializeToString(deterministic=True)

    def hide_names_in(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.HasField("run_start") or self._may_hold_secret(event.SerializeToString()):
                self._hide_fields(event)

    def _list_secrets(self) -> None:
        secrets = [value for value in self._learned if value not in self._public]
        self._in_text = list({form for value in secrets for form in (value, quote_from_bytes(value, "").encode())})
        long = [value for value in secrets if len(value) >= _MIN_BYTES_IN_NAME and b"/" not in value]
        self._in_names = list({form for value in long for form in (value, value.lower())})  # hosts are in lower case
        self._names.clear()

    def _argument(self, given: bytes, redacted: bytes) -> bytes:
        """Redacts one argument. A path gets the same pseudonym as in file events, since rules compare the two."""
        if redacted != REDACTED and _PATH_ARGUMENT.fullmatch(given) and not given.startswith(b"-"):
            hidden = self._name(given)
            if REDACTED not in self.text(names.PSEUDONYM.sub(b".", hidden)) and (hidden != given or redacted == given):
                return hidden
        return redacted

    def _may_hold_secret(self, wire: bytes) -> bool:
        find, size, at = native.library().find_hint, len(wire), -1
        while (at := find(wire, size, at + 1, hint_table())) < size:
            if names.begins_secret(wire, at):
                return True
        return any(value in wire for value in self._in_names)

    def _hide_fields(self, message: Message) -> None:
        for field, value in message.ListFields():
            if field.full_name in _NOT_NAMES or (field.message_type and field.message_type.GetOptions().map_entry):
                continue
            if field.message_type:
                for each in [value] if isinstance(value, Message) else value:
                    self._hide_fields(each)
            elif field.full_name == "observer.v1.Symlink.target":
                setattr(message, field.name, names.hide_in_link_target(value, self._in_names, self._public))
            elif isinstance(value, bytes | str):
                setattr(message, field.name, self._field(value))
            elif field.type in (field.TYPE_BYTES, field.TYPE_STRING):
                value[:] = map(self._field, list(value))

    def _field(self, value: bytes | str) -> bytes | str:
        return self._name(value) if isinstance(value, bytes) else self._name(value.encode()).decode(errors="replace")

    def _name(self, name: bytes) -> bytes:
        if (hidden := self._names.get(name)) is None:
            hidden = self._names[name] = names.hide_in_name(name, self._in_names, self._public)
            forget_oldest(self._names, _MAX_CACHED_NAMES)
        return hidden


@functools.cache
def hint_table() -> bytes:
    """The bytes of a `struct hint_table`, for hints.c."""
    firsts, hints = bytearray(1 << 16), sorted({hint[: _HINT_BYTES - 1] for hint in names.HINTS})
    for number, hint in reversed(list(enumerate(hints, 1))):
        firsts[int.from_bytes(hint[:2], sys.byteorder)] = number
    return bytes(firsts) + b"".join(hint.ljust(_HINT_BYTES, b"\0") for hint in hints).ljust(
        _MAX_HINTS * _HINT_BYTES, b"\0"
    )
