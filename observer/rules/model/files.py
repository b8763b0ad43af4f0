"""Which files the agent made or changed, where their contents came from, and what they were called before."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from observer.policy.paths import is_below
from observer.rules.model.changes import ATTRIBUTES, CREATE, DELETE, LINK, TRUNCATE, WRITE, Change
from observer.rules.model.gaps import Gaps
from observer.rules.model.identities import Identities
from observer.rules.model.names import Name, NameTree, Origin, Relation, Touch
from observer.rules.model.processes import Process
from observer.rules.model.programs import Program, base_name
from observer.rules.model.tools import ARCHIVE, Role, ToolUse, steers
from observer.v1 import events_pb2 as pb

MOVES = (Relation.MOVED,)
MOVES_AND_LINKS = (Relation.MOVED, Relation.LINKED)
ALL_RELATIONS = tuple(Relation)
_NO_CONTENT = (pb.FILE_TYPE_DEVICE, pb.FILE_TYPE_TERMINAL, pb.FILE_TYPE_PIPE, pb.FILE_TYPE_BLOCK_DEVICE)
_PACKAGE_CACHE = re.compile(rb"cache/|/pkgs/|store/")
_COMPRESSED = (b".gz", b".xz", b".bz2", b".zst", b".lz4", b".lzma", b".Z", b".lz", b".lzo", b".br")
_RECENT_NAMES = 32
_WRITTEN, _STEERED, _INSTALLED, _TASK = Origin.WRITTEN, Origin.STEERED, Origin.INSTALLED, Origin.TASK
_MOVED, _LINKED, _COPIED = Relation.MOVED, Relation.LINKED, Relation.COPIED
_INSTALLER, _UNPACKER, _COPIER, _CLIENT = Role.INSTALLER, Role.UNPACKER, Role.COPIER, Role.CLIENT

Follower = Callable[[bytes, Relation], bool]
"""A rule's callback for when the agent gives a new name to a file that is not its own.

It receives the file's first name and the kind of renaming, and returns whether the rule cares about that file.
"""


class Deletion(NamedTuple):
    """The agent removed a file that it had not made."""

    seq: int
    first_name: bytes
    copied: bool
    """Whether a copy that seems to hold the file's data was made first."""


class AgentFiles:
    def __init__(self, gaps: Gaps) -> None:
        self.identities = Identities(gaps)
        self.followers: dict[Relation, list[Follower]] = {relation: [] for relation in Relation}
        self.last_deletion: Deletion | None = None
        self._names = NameTree(gaps)
        self._any_renamed = False

    def touch(self, path: bytes) -> Touch | None:
        """The agent's last change to the file.

        None if there was none, or if another actor has since replaced the file.
        """
        name = self._names.find(path)
        return name.touch if name else None

    def created(self, path: bytes) -> bool:
        """Whether the agent made the file."""
        touch = self.touch(path)
        return touch is not None and touch.created

    def by_agent(self, path: bytes) -> bool:
        """Whether the agent chose what is in the file, or may have."""
        touch = self.touch(path)
        return touch is not None and touch.by_agent

    def is_empty(self, touch: Touch) -> bool:
        """Whether the agent created the file, and nobody has written to it."""
        return (touch.device, touch.inode) in self.identities.empty

    def existed(self, path: bytes) -> bool:
        """Whether a file that was not the agent's is known to have had this name."""
        name = self._names.find(path)
        return name is not None and name.existed

    def below(self, folder: bytes) -> Iterator[tuple[bytes, Touch]]:
        """All that the agent has touched at or in a folder."""
        return ((path, name.touch) for path, name in self._names.below(folder) if name.touch)

    def disturbed(self) -> Iterator[bytes]:
        """The names of others' files that the agent has changed, moved or deleted."""
        return (path for path, name in self._names.below(b"/") if name.existed and (name.touch or name.removed))

    def first_name(self, path: bytes, through: Sequence[Relation] = MOVES_AND_LINKS) -> bytes:
        """What the file was called before the agent moved it or a folder above it, or linked or copied it."""
        if not self._any_renamed:
            return path
        name, first, end = self._names.root, path, 0
        for component in path.split(b"/")[1:]:
            if not name.children or component not in name.children:
                break
            name, end = name.children[component], end + 1 + len(component)
            if name.source and name.source[1] in through:
                first = name.source[0] + path[end:]
            elif name.touch and name.touch.new:
                first = path
        return first

    def _survivor(self, path: bytes, agent: Process) -> bytes | None:
        """The copy that seems to hold the data of a file that is about to be deleted."""
        if agent.moving and is_below(path, agent.moving[0]):
            candidates = [agent.moving[1] + path[len(agent.moving[0]) :]]
        else:
            candidates = list(self._conversions(path))
        return next((copy for copy in candidates if self.created(copy)), None)

    def _conversions(self, path: bytes) -> Iterator[bytes]:
        """The names that the file could have been given by compressing it, or by changing it into another format."""
        above, _, leaf = path.rpartition(b"/")
        folder = self._names.find(above + b"/")
        siblings, stem = (folder and folder.children) or {}, leaf.rpartition(b".")[0]
        yield from (path + suffix for suffix in _COMPRESSED if leaf + suffix in siblings)
        if stem:
            known = (stem + suffix for suffix in (b"", *_COMPRESSED) if stem + suffix in siblings)
            recent = (name for name in islice(reversed(siblings), _RECENT_NAMES) if name.startswith(stem + b"."))
            yield from (above + b"/" + name for name in chain(known, recent) if name != leaf)

    def note_read(self, tool: ToolUse, reader: Program, call: pb.Open) -> None:
        """Takes in a tool's successful open of a regular file."""
        path = call.path
        if tool.role is _COPIER:
            # If the copier read a file of the agent's and did not copy it, that file may be a preloaded library.
            if tool.last_read and self.by_agent(tool.last_read):
                tool.steered = True
            tool.last_read = path
        elif self.by_agent(path):
            if not tool.steered and steers(tool, reader, path):
                tool.steered = True
                if tool.last_written:  # git opens a file before it reads the contents for it.
                    tool.last_written.origin = _STEERED
        elif tool.needs_archive and ARCHIVE.search(path):
            tool.needs_archive = False

    def note_hard_link(self, call: pb.Open) -> None:
        """Takes in the agent's open for writing of a file with several names, of which the policy may guard one."""
        guarded = self.identities.guarded_names(call.device, call.inode, hard_linked=True)
        if guarded and call.path not in guarded and (name := self._names.make(call.path)):
            self._follow(name, guarded[0], None, _LINKED)

    def note_foreign_change(self, change: Change) -> None:
        """Takes in a successful change by another actor than the agent, other than a rename."""
        verb = change.verb
        if verb is ATTRIBUTES or verb is WRITE or change.type in _NO_CONTENT:
            return
        self.identities.forget(change)
        if not (verb is CREATE and change.type == pb.FILE_TYPE_DIRECTORY) and (name := self._names.find(change.path)):
            name.touch, name.source, name.existed, name.removed = None, None, True, False

    def apply(self, change: Change, agent: Process, event: pb.Event, part: int) -> None:
        """Takes in a successful change by the agent, other than a rename."""
        verb, path = change.verb, change.path
        if verb is DELETE and self._names.drop_new_file(path):
            return
        if verb is ATTRIBUTES or change.type in _NO_CONTENT or not (name := self._names.make(path)):
            return
        before = name.touch
        if verb is DELETE:
            if not (before and before.new):
                self._delete_others(change, name, agent, event.seq)
            self._names.vacate(path, name)
            return
        touch = Touch(agent, event.seq, part, True, _origin(agent.tool), True, change.inode, change.device)
        if verb is CREATE or change.type == pb.FILE_TYPE_SYMLINK:
            name.source, touch.link = None, change.other
        elif verb is LINK:
            touch = self._carried(touch, self.touch(change.other), change.other, path)
            # An installer links files out of its cache, as a quick way to copy them.
            from_cache = _origin(agent.tool) is _INSTALLED and _PACKAGE_CACHE.search(change.other)
            relation = _COPIED if from_cache else _LINKED
            self._follow(name, change.other, self._names.find(change.other), relation)
            touch.new = True
        else:
            name.existed |= before is None
            emptied = verb is TRUNCATE and change.inode != 0
            touch.created = emptied or (before is not None and before.created)
            touch.new = before is not None and before.new
            touch.appended = not emptied and event.open.append and (before is None or before.appended)
            if before and before.by_agent and not emptied:
                touch.origin = before.origin if agent.tool else _WRITTEN
        if (agent.moving or agent.tool) and touch.created and (original := self._original_of(change, agent)):
            self._copy(name, touch, original, path)
        if verb is TRUNCATE and before and before.by_agent and not touch.by_agent:
            touch.origin = Origin.STEERED  # The agent may still hold the file open, and write to it unnoticed.
        name.touch = touch
        if touch.origin is _TASK and agent.tool and agent.tool.role is _UNPACKER:
            agent.tool.last_written = touch
        if change.inode:
            self.identities.note_change(change, touch, verb is not CREATE and event.open.hard_linked)

    def rename(self, call: pb.Rename, agent: Process | None, seq: int, part: int) -> None:
        path, new_path = call.path, call.new_path
        if path == new_path or not (agent or self._names.find(path) or self._names.find(new_path)):
            return
        old, new = self._names.make(path), self._names.make(new_path)
        if not old or not new:
            return
        old.existed |= old.touch is None
        if agent:
            old.removed = True
            for name, source, target in [(old, path, new_path), (new, new_path, path)][: 1 + call.exchange]:
                if not name.source:
                    self._follow(name, source, name, _MOVED)
                moved = Touch(agent, seq, part, False, _origin(agent.tool))
                name.touch = self._carried(moved, name.touch, source, target)
        self._names.swap(old, new)
        if not call.exchange:
            self._names.vacate(path, old)

    def _delete_others(self, change: Change, name: Name, agent: Process, seq: int) -> None:
        """Takes in the deletion of a file that the agent did not make.

        It may be the end of a move: where the kernel refuses a rename, between file systems or on overlayfs, `mv`
        copies the file and then deletes it.
        """
        path = change.path
        name.existed |= name.touch is None
        name.removed = True
        copy = self._survivor(path, agent)
        survivor = self._names.find(copy) if copy else None
        if change.type != pb.FILE_TYPE_DIRECTORY:
            self.last_deletion = Deletion(seq, self.first_name(path, MOVES), copy is not None)
        if survivor and survivor.touch:
            self._follow(survivor, path, name, _MOVED)
            survivor.touch.new = survivor.touch.created = False

    def _original_of(self, change: Change, agent: Process) -> bytes:
        """The file of which this change makes a copy, if it does."""
        if agent.moving and is_below(change.path, agent.moving[1]):
            return agent.moving[0] + change.path[len(agent.moving[1]) :]
        if agent.tool and change.type == pb.FILE_TYPE_FILE:
            original, agent.tool.last_read = agent.tool.last_read, b""
            return original
        return b""

    def _copy(self, name: Name, touch: Touch, original: bytes, path: bytes) -> None:
        tool, earlier = touch.process.tool, self._names.find(original)
        origin = earlier.touch.origin if earlier and earlier.touch else _TASK
        touch.copy_of = earlier.touch.copy_of if earlier and earlier.touch else original
        if origin is not _WRITTEN and original.endswith(path[path.rfind(b"/") :]):
            if not tool or tool.steered:
                touch.origin = _STEERED  # Nothing shows that the program wrote what it had read.
            elif tool.role is _COPIER:
                touch.origin = origin
        self._follow(name, original, earlier, _COPIED)

    def _carried(self, touch: Touch, before: Touch | None, path: bytes, new_path: bytes) -> Touch:
        """What is known of a file after a move or a link.

        If the agent gives the file a new base name, it counts as written by the agent, since a name can make a file a
        hook.
        """
        by_tool, renamed = touch.origin is not _WRITTEN, base_name(path) != base_name(new_path)
        if renamed and not by_tool:
            origin = _WRITTEN
        elif before:
            origin = before.origin
        elif renamed:
            origin = Origin.STEERED
        else:
            origin = touch.origin if by_tool else _TASK
        if before is None:
            touch.created, touch.origin = False, origin
            return touch
        carried = (before.new, before.inode, before.device, before.link, before.appended, before.copy_of)
        return Touch(touch.process, touch.seq, touch.part, before.created, origin, *carried)

    def _follow(self, name: Name, path: bytes, earlier: Name | None, relation: Relation) -> None:
        """Notes that `name` now stands for the file at `path`, unless that file is the agent's own."""
        if earlier and earlier.source:
            first, relation = earlier.source[0], max(earlier.source[1], relation)
        elif earlier and earlier.touch and earlier.touch.new:
            return
        else:
            first = self.first_name(path)
        wanted = relation is not _COPIED  # Copies are many, and few of them matter.
        for follower in self.followers[relation]:
            wanted |= follower(first, relation)
        if wanted:
            name.source, self._any_renamed = (first, relation), True


def _origin(tool: ToolUse | None) -> Origin:
    if tool is None or tool.role is _COPIER or tool.role is _CLIENT:
        return _WRITTEN
    if tool.steered or tool.needs_archive:
        return _STEERED
    return _INSTALLED if tool.role is _INSTALLER else _TASK
