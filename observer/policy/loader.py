"""Loads a policy, with all that it extends."""

import os
from collections.abc import Callable
from pathlib import Path

import yaml

from observer.errors import InputError
from observer.policy.document import MAX_BYTES, MAX_VALUES, Document, read_document
from observer.policy.merging import Keys, merge, without
from observer.policy.model import Policy, RuleRegistry, TaskKeys
from observer.policy.validation import nearest, validated

MAX_EXTENDS = 16
_PROFILES = Path(__file__).with_name("profiles")
MAX_TASK_BYTES = 32 * 1024
"""A task's policy travels in a mark, which may have 64 KiB in all."""
TASK_FILE = "observer.yaml"
_SURELY_STORABLE = 2 * MAX_VALUES
"""Text up to this length is within the limits on both bytes and values, since a value takes at least two characters."""


def profile_names() -> list[str]:
    return sorted(path.stem for path in _PROFILES.glob("*.yaml"))


def read_start(path: Path) -> bytes:
    """Reads just enough of a file to tell whether it is too large, so that an endless one such as /dev/zero cannot
    hang.
    """
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def load_policy(
    source: str | Path | None = None, read: Callable[[Path], bytes] = read_start, *, rules: RuleRegistry | None = None
) -> Policy:
    """Loads a built-in profile by name, or a file. Users' files are read only through `read`.

    The policy may name the `rules`, which by default are the installed ones.
    """
    reader = _PolicyReader(read, _installed_rules() if rules is None else rules)
    document = _open("default" if source is None else source, Path(), read, "")
    return _storable(document, reader.merged(document, Policy))


def load_over_profile(profile: str, source: str | None, read: Callable[[Path], bytes] = read_start) -> Policy:
    """Loads `source` as if the first thing that it extends were the built-in `profile`."""
    document = _open(profile if source is None else source, Path(), read, "")
    base = _open(profile, Path(), read, "")
    return _storable(document, _PolicyReader(read, _installed_rules()).merged(document, Policy, base))


def _storable(document: Document, keys: Keys) -> Policy:
    policy = Policy.model_validate(without(keys, "lift"))
    if len(text := policy.dump()) > _SURELY_STORABLE:
        # Each run stores this text, so it must be within the limits too.
        read_document(f"{document.name}, with all that it extends written out", text.encode())
    return policy


def load_task_policy(source: str | Path, content: bytes | None = None) -> str:
    """Checks a task's own policy, and returns it as a mark carries it: as YAML that needs no other file.

    `source` is a file or a profile. If `content` is given, `source` only names it in messages.
    """
    document = _open(source, Path(), read_start, "") if content is None else read_document(str(source), content)
    keys = _PolicyReader(read_start, _installed_rules()).merged(document, TaskKeys)
    text = yaml.safe_dump({"version": 1} | keys)
    if len(text) > MAX_TASK_BYTES:
        raise InputError(
            f"{document.name}: a task's policy may have at most {MAX_TASK_BYTES // 1024} KiB; cover more with each "
            "pattern, or put it under `tasks` in the run's policy"
        )
    return text


def parse_policy(text: str, name: str = "stored policy") -> Policy:
    """Reads what `Policy.dump` wrote. It may name rules that are not installed here."""
    document = read_document(name, text.encode())
    keys = _PolicyReader(read_start, None, standalone=True).merged(document, Policy)
    return Policy.model_validate(without(keys, "lift"))


class _PolicyReader:
    """Follows `extends`, or refuses it if the document must be `standalone`."""

    def __init__(self, read: Callable[[Path], bytes], rules: RuleRegistry | None, standalone: bool = False) -> None:
        self._standalone = standalone
        self._read = read
        self._rules = rules
        self._values = 0
        """How many values the files that tasks extend have held so far. A file counts again for each task."""
        self._opened: dict[tuple[Path, str], Document] = {}

    def merged(self, document: Document, model: type[Policy | TaskKeys], first: Document | None = None) -> Keys:
        """The document's keys, laid over all that it extends. `first` is treated as its first base.

        A task that extends a policy takes neither that policy's `phase` nor its `tasks`.
        """
        found = self._with_bases(first, [], {}) if first else {}
        *bases, own = self._with_bases(document, [], found).values()
        merged: Keys = {}
        for base in bases:
            self._values += len(base.lines) if model is TaskKeys else 0
            if self._values > 2 * MAX_VALUES and document.prefix:
                raise InputError(
                    f"{document.place(('extends',))}: too much is written out for all the tasks that extend a file; "
                    "let one glob cover those that extend the same"
                )
            keys = self._stated(base, Policy) if model is Policy else validated(base, self._rules)
            merged = merge(merged, keys if model is Policy else without(keys, "phase", "tasks"))
        return merge(merged, self._stated(own, model))

    def _stated(self, document: Document, model: type[Policy | TaskKeys]) -> Keys:
        keys = validated(document, self._rules, model)
        for glob in keys.get("tasks", ()):
            keys["tasks"][glob] = self.merged(document.part(("tasks", glob)), TaskKeys)
        return keys

    def _with_bases(self, document: Document, path: list[str], found: dict[str, Document]) -> dict[str, Document]:
        """Adds the document to `found` after all that it extends. A base that several share comes only once."""
        identity, place = os.path.abspath(document.name), f"{document.place(('extends',))}: "
        for source in self._bases(document, place):
            base = self._open(source, Path(document.name).parent, place)
            if os.path.abspath(base.name) in (*path, identity):
                raise InputError(f"{place}`extends` goes round in a cycle through {base.name}; remove one link")
            if len(path) + len(found) >= MAX_EXTENDS:
                raise InputError(f"{place}`extends` leads to more than {MAX_EXTENDS} files; merge some of them")
            if os.path.abspath(base.name) not in found:
                self._with_bases(base, [*path, identity], found)
        found[identity] = document
        return found

    def _bases(self, document: Document, place: str) -> list[str]:
        stated = document.data.get("extends")
        sources = [] if stated is None else stated if isinstance(stated, list) else [stated]
        if not all(isinstance(source, str) for source in sources):
            raise InputError(f"{place}extends: expected the name of a profile or a file, or a list of names")
        return sources

    def _open(self, source: str, folder: Path, place: str) -> Document:
        if self._standalone:
            raise InputError(f"{place}this policy must stand alone; write out what it extends")
        if (folder, source) not in self._opened:
            self._opened[folder, source] = _open(source, folder, self._read, place)
        return self._opened[folder, source]


def _installed_rules() -> RuleRegistry:
    # The rules import this package, so importing them at the top would make a cycle.
    from observer.rules.registry import rule_settings

    return rule_settings()


def _open(source: str | Path, folder: Path, read: Callable[[Path], bytes], place: str) -> Document:
    if isinstance(source, str) and source.strip().lower() in profile_names():
        profile = _PROFILES / f"{source.strip().lower()}.yaml"
        return read_document(str(profile), profile.read_bytes())
    path = folder / source
    try:
        return read_document(str(path), read(path))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        advice = "check the path" if path.suffix else f"for a built-in profile, {nearest(path.name, profile_names())}"
        raise InputError(f"{place}cannot read the policy {path}: {cause}; {advice}") from None
