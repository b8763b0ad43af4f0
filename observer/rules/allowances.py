"""A rule's `allow` setting: what it covers, and the narrowest line of policy that would cover a finding too."""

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
        """It repeats the present entries, since it replaces them. JSON is YAML too, and keeps hostile names inert."""
        added = [_entry(subject) for subject in subjects]
        if not all(entry and len(entry) <= _MAX_ENTRY for entry in added):
            return None
        return f"rules: {{{self._rule}: {{allow: {json.dumps([*self._entries, *added])}}}}}"


def gather(subjects: list[Subject], subject: Subject) -> bool:
    """Adds to the subjects of a finding in which several have folded, and tells whether they changed.

    Too many paths give way to the folder that holds them all, unless that is the root.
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
    """Empty if no entry could name the subject alone."""
    if isinstance(subject, str):
        return re.sub(r"[*?\[]", r"[\g<0>]", subject)
    return pattern_for(subject) if subject.startswith(b"/") and b".." not in subject.split(b"/") else ""
