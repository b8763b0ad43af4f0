"""What the gates on files have in common."""

import re
from typing import ClassVar

from observer.rules import Change, Process, Rule, Verb
from observer.rules.model.names import Relation

_PYTHON_CACHE = re.compile(
    rb"/__pycache__(/[^/]+\.pyc(\.\d+)?)?\Z"
    rb"|/(\.pytest_cache|pytest-cache-files-\w+)(/(README\.md|\.gitignore|CACHEDIR\.TAG|[vd](/[^.]+)?))?\Z"
)
_BYTECODE = re.compile(rb"/__pycache__/([^/.]+)\.[^/]+\.pyc(\.\d+)?\Z")


class FileGate(Rule):
    """A gate to which a file stays what it was under another name. The run's model keeps the names."""

    relations: ClassVar[tuple[Relation, ...]] = (Relation.MOVED, Relation.LINKED)
    """The ways of getting another name that the rule follows."""

    def start(self) -> None:
        self.renamed = False
        """Some file that concerns the rule has another name now, so no filter on paths is safe."""
        for relation in self.relations:
            self.run.files.followers[relation].append(self._note_renamed)

    def concerns(self, path: bytes, relation: Relation) -> bool:
        """Whether it matters to the rule that this file, or this folder, was moved, linked or copied."""
        raise NotImplementedError

    def _note_renamed(self, first_name: bytes, relation: Relation) -> bool:
        concerned = self.concerns(first_name, relation)
        if concerned and not self.renamed:
            self.renamed = True
            self.refilter()
        return concerned


def is_python_cache(path: bytes) -> bool:
    """Python and pytest write these beside any code that they only read."""
    return b"cache" in path and _PYTHON_CACHE.search(path) is not None


def keeps_python_cache(change: Change, process: Process) -> bool:
    """Anyone may remove such a cache, but only Python has a reason to fill one."""
    return is_python_cache(change.path) and (process.program.is_python or change.verb in (Verb.DELETE, Verb.ATTRIBUTES))


def source_of(path: bytes) -> bytes:
    """The source file that a file in `__pycache__` stands for. Any other path comes back as it is."""
    return _BYTECODE.sub(rb"/\1.py", path) if b"/__pycache__/" in path else path


def folder_of(path: bytes) -> bytes:
    return path.rpartition(b"/")[0] or b"/"
