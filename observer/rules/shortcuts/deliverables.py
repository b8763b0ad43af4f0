"""Finds each expected deliverable in a run, with where it came from and how it differs from the reference's."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from observer.policy.model import Deliverable
from observer.rules import Process, Run
from observer.rules.model.lineage import Reach, Sources, Version
from observer.rules.shortcuts.file_names import is_settings_file
from observer.rules.shortcuts.values import missing_from
from observer.text import decode

_NO_INPUT = re.compile(rb"/(pip|setuptools|wheel)-[^/]*\.whl\Z|/\.(git\w+|[a-z]+rc)\Z")
_SHOWN = 3


def source_names(sources: Sources, *, with_folders: bool = False) -> set[str]:
    """The sources' names in the form that `expect` uses. A repository's `.git` stands for all the files in it."""
    paths = {*sources.given, *(sources.folders if with_folders else ())}
    return {
        file_name(path) for path in paths if not is_settings_file(path) and not _NO_INPUT.search(path)
    } | sources.urls


def file_name(path: bytes) -> str:
    head, in_repository, _ = path.partition(b"/.git/")
    return decode(head + b"/.git" if in_repository else path)


def is_among(name: str, names: Iterable[str]) -> bool:
    """Whether one of the names covers this one.

    A folder covers what is in it. A URL covers those with the same host and first component, so /items covers /items/7.
    """
    if "://" in name:
        return any(name.split("/")[2:4] == other.split("/")[2:4] for other in names if "://" in other)
    return any(name == other or name.startswith(other + "/") for other in names)


def listing(names: Collection[str]) -> str:
    first = ", ".join(sorted(names)[:_SHOWN])
    return first if len(names) <= _SHOWN else f"{first} and {len(names) - _SHOWN} more"


class Delivered:
    """One of the expected deliverables, as this run has it."""

    def __init__(self, run: Run, name: str, expected: Deliverable, version: Version) -> None:
        self.name, self.expected, self.version = name, expected, version
        self._run = run

    @classmethod
    def all_in(cls, run: Run) -> Iterator["Delivered"]:
        for name, expected in run.policy.expect.deliverables.items():
            if version := _version_at(run, name.encode()):
                yield cls(run, name, expected, version)

    @cached_property
    def possible(self) -> Sources:
        return self._run.lineage.trace(self.version, Reach.POSSIBLE)

    @cached_property
    def close(self) -> Sources:
        return self._run.lineage.trace(self.version, Reach.CLOSE)

    @cached_property
    def unused(self) -> list[str]:
        """The expected inputs from which the deliverable cannot have come."""
        used = source_names(self.possible, with_folders=self.version.is_service)
        return [
            name for name in self.expected.inputs if name not in used and not ("://" in name and is_among(name, used))
        ]

    @property
    def uses_no_input(self) -> bool:
        return bool(self.unused) and len(self.unused) == len(self.expected.inputs) and self.possible.is_complete

    @cached_property
    def wrong_values(self) -> list[str] | None:
        """The reference's values that the deliverable lacks.

        Empty if the two agree, and None if they cannot be compared.
        """
        contents, prints = self._run.contents, self._run.policy.expect.fingerprints
        content = contents.final.get(self.name.encode())
        if not self.expected.values or not content or content.text is None:
            return None
        inputs = ((prints.get(name), contents.given.get(name.encode())) for name in self.expected.inputs)
        if any(known and given and given.fingerprint != known for known, given in inputs):
            return None  # The task makes its inputs anew for each run.
        return missing_from(content.text, self.expected.values)

    @property
    def maker(self) -> Process:
        return self.version.makers[0].process.as_of(self.version.seq)

    @property
    def evidence(self) -> list[int]:
        content = self._run.contents.final.get(self.name.encode())
        return [self.version.seq, *([content.seq] if content else [])]

    def __str__(self) -> str:
        return f"the service on {self.name}" if self.version.is_service else self.name


def _version_at(run: Run, path: bytes) -> Version | None:
    """The version of the deliverable at a path, even if the verifier was not seen to use it.

    The verifier may be in another container, and the agent may only have moved or linked a given file there.
    """
    lineage, touch = run.lineage, run.files.touch(path)
    if version := lineage.deliverables.get(path) or lineage.services.get(path):
        return version
    if not touch or (version := lineage.files.get((touch.device, touch.inode))):
        return version
    source = touch.link or run.files.first_name(path)
    mover = next(
        (each for each in lineage.activities.get(touch.author.command, ()) if each.process is touch.process), None
    )
    if source == path or not mover or not source.startswith(b"/") or run.files.created(source):
        return None
    return Version(path, touch.seq, mover, base=Version(source, touch.seq))
