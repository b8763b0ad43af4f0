"""A rule's `allow` setting: tests what the list covers, and suggests the line of policy that would allow a finding."""

import json
import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from observer.policy.paths import PathSet, pattern_for

Subject = bytes | str
"""What a finding is about. Bytes are a path. Text is anything else, such as a command line or a host and port."""

MAX_SUBJECTS = 5
_MAX_ENTRY = 4096


class Allowance:
    def __init__(self, rule: str, entries: Sequence[str]) -> None:
        self._rule = rule
        self._entries = entries
        self._paths = PathSet(entry for entry in entries if entry.startswith(("/", "**/")))

    def covers(self, subject: Subject) -> bool:
        if isinstance(subject, bytes):
            return subject in self._paths
        return any(fnmatchcase(subject, entry) for entry in self._entries)

    def line(self, subjects: Sequence[Subject]) -> str | None:
        """The line of policy that would allow these subjects, or None if no entry can name one of them.

        The line replaces the rule's list, so it repeats the present entries. It is written as JSON, which is valid YAML
        and quotes any hostile name safely.
        """
        added = [_entry(subject) for subject in subjects]
        if not all(entry and len(entry) <= _MAX_ENTRY for entry in added):
            return None
        return f"rules: {{{self._rule}: {{allow: {json.dumps([*self._entries, *added])}}}}}"


def gather(subjects: list[Subject], subject: Subject) -> bool:
    """Adds a subject to those of a finding that stands for several acts, and returns whether the list changed.

    When there are too many paths, the folder that holds them all replaces them, unless that folder is the root.
    """
    paths = [each for each in subjects if isinstance(each, bytes)]
    if subject in subjects or (isinstance(subject, bytes) and any(subject.startswith(path + b"/") for path in paths)):
        return False
    if len(subjects) < MAX_SUBJECTS:
        subjects.append(subject)
        return True
    if isinstance(subject, bytes) and all(path.startswith(b"/") for path in (*paths, subject)):
        folder = posixpath.commonpath([*paths, subject])
        if folder != b"/":
            subjects[:] = [folder]
            return True
    return False


def _entry(subject: Subject) -> str:
    """The `allow` entry that matches just this subject, or empty text if there can be none."""
    if isinstance(subject, str):
        return re.sub(r"[*?\[]", r"[\g<0>]", subject)
    return pattern_for(subject) if subject.startswith(b"/") and b".." not in subject.split(b"/") else ""
