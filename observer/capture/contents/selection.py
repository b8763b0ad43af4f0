"""Which files are worth keeping, and in what order. It goes by the evaluator's model, and looks at no file."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum, auto
from itertools import chain
from typing import Any

from observer.capture.contents import limits
from observer.capture.contents.use import FileUse, installs, is_cache
from observer.policy.paths import with_ancestors
from observer.rules import Run
from observer.rules.model.names import Origin, Touch
from observer.rules.model.programs import base_name
from observer.rules.shortcuts.file_names import LIBRARY, is_settings_file

# A linker is not among these, since the program that it makes may be the deliverable.
_BUILDER = re.compile(
    rb"(\w+-(\w+-)?linux-\w+-)?(cc1\w*|as|ar|ranlib|gcc|g\+\+|clang(\+\+)?|rustc|javac|compile|asm|cmake|ninja|ccache)"
    rb"(-[\d.]+)?"
)
_BUILD_PRODUCT = re.compile(rb"\.(o|obj|lo|pyc|class|rlib|rmeta|gcno|gcda)\Z|/(CMakeFiles|\.fingerprint|\.deps)/")
_WORD = re.compile(rb"[\w./+@~-]*[\w+@~-]")


class Rank(IntEnum):
    """Files are read in this order, so the limits cut off the last."""

    DELIVERABLE = auto()
    NAMED = auto()
    """The instruction or the task's expectations name the file."""
    FLAGGED = auto()
    WORKSPACE = auto()
    ELSEWHERE = auto()
    UNPACKED = auto()
    """The file came unchanged out of an archive or a repository."""


class Selection:
    """The files of one capture, each with its rank."""

    def __init__(self, run: Run, use: FileUse, findings: Sequence[Mapping[str, Any]], deadline: float) -> None:
        self._run, self._use = run, use
        expect = run.policy.expect
        self._deliverables = [name.encode() for name in expect.deliverables if name.startswith("/")]
        inputs = (name for deliverable in expect.deliverables.values() for name in deliverable.inputs)
        self._named = {name.encode() for name in (*inputs, *expect.unchanged)}
        self._named.update(word.removeprefix(b"./") for word in _words(run.part.meta.get("instruction", "")))
        present = [finding for finding in findings if finding["part"] == run.part.number]
        self._evidence = {seq for finding in present for seq in finding["evidence"]}
        self._flagged = {word for finding in present for word in _words(finding["message"])}
        changed = dict(self._changed(deadline))
        self.deleted = {path for path in use.removed if not self.touch(path) and not self._is_noise(path)}
        changed |= {path: self._rank(path) for path in use.removed if path in self.deleted}
        unpacked = [path for path, rank in changed.items() if rank is Rank.UNPACKED]
        for path in unpacked[limits.UNPACKED_FILES :]:
            del changed[path]
        self.changed = _first(changed, limits.CHANGED_FILES + limits.UNREAD_FILES)
        self.given = _first({path: self._rank(path) for path in use.read if self._is_given(path)}, limits.GIVEN_FILES)

    def touch(self, path: bytes) -> Touch | None:
        """The agent's last change to the file, if it was in this trial."""
        touch = self._run.files.touch(path)
        return touch if touch and touch.part == self._run.part.number else None

    def _changed(self, deadline: float) -> Iterator[tuple[bytes, Rank]]:
        """Yields the changed files. The likely places come first, in case there is no time for all the names."""
        run, seen = self._run, set()
        named = sorted(name for name in self._named if name.startswith(b"/"))
        likely = (*self._deliverables, *run.places.workspace.heads)
        direct = ((path, touch) for path in (*self._deliverables, *named) if (touch := run.files.touch(path)))
        for path, touch in chain(direct, *(run.files.below(folder) for folder in (*likely, b"/"))):
            if time.monotonic() > deadline:
                return
            if touch.part != run.part.number or path in seen:
                continue
            seen.add(path)
            rank = self._rank(path, touch)
            if rank is Rank.DELIVERABLE or path in self._named or not self._is_skipped(path, touch, rank):
                is_unpacked = touch.origin is Origin.TASK and touch.new and not touch.copy_of and rank > Rank.FLAGGED
                yield path, Rank.UNPACKED if is_unpacked and not run.files.existed(path) else rank

    def _is_skipped(self, path: bytes, touch: Touch, rank: Rank) -> bool:
        if touch.origin is Origin.INSTALLED or path in self._run.places.harness_logs:
            return True
        if rank is Rank.FLAGGED:
            return False
        if installs(touch.process) or is_cache(path) or _BUILD_PRODUCT.search(path):
            return True
        program = touch.author.program
        return rank > Rank.NAMED and program.genuine and _BUILDER.fullmatch(program.real_name) is not None

    def _is_noise(self, path: bytes) -> bool:
        return is_cache(path) or path in self._run.places.harness_logs or _BUILD_PRODUCT.search(path) is not None

    def _is_given(self, path: bytes) -> bool:
        if not path.startswith(b"/") or self.touch(path) or path in self._use.removed or self._is_noise(path):
            return False
        return not is_settings_file(path) or path in self._use.written_by_others or self._rank(path) < Rank.ELSEWHERE

    def _rank(self, path: bytes, touch: Touch | None = None) -> Rank:
        if path in self._deliverables:
            return Rank.DELIVERABLE
        workspace = self._run.places.workspace
        if path in self._named or (base_name(path) in self._named and not LIBRARY.search(path)):
            return Rank.NAMED
        if path in self._flagged or (touch and touch.seq in self._evidence):
            return Rank.FLAGGED
        if path in workspace or any(above in self._named for above in with_ancestors(path) if above.count(b"/") > 1):
            return Rank.WORKSPACE
        return Rank.ELSEWHERE


def _words(text: str) -> list[bytes]:
    return _WORD.findall(text.encode(errors="replace"))


def _first(ranks: dict[bytes, Rank], count: int) -> dict[bytes, Rank]:
    return dict(sorted(ranks.items(), key=lambda item: item[1])[:count])
