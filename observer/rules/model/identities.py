"""What is known of files by their device and inode, which stay the same under every name."""

from collections.abc import Sequence

from observer.rules.model.changes import CREATE, Change
from observer.rules.model.gaps import Gaps
from observer.rules.model.names import Touch
from observer.v1 import events_pb2 as pb

MAX_FILES = 100_000
FileId = tuple[int, int]
"""A device and an inode."""


class Identities:
    def __init__(self, gaps: Gaps) -> None:
        self._gaps = gaps
        self.guarded: dict[FileId, list[bytes]] = {}
        """The policy's names for protected and read-only files that have other hard links."""
        self.empty: set[FileId] = set()
        """Files that the agent created and that nobody has written to."""
        self.changed_links: dict[FileId, Touch] = {}
        """The agent's last change to each file that has several names."""

    def add_alias(self, alias: pb.Alias) -> None:
        if self._gaps.has_room(self.guarded, MAX_FILES, "the hard links of guarded files"):
            self.guarded.setdefault((alias.device, alias.inode), []).append(alias.path)

    def guarded_names(self, device: int, inode: int, *, hard_linked: bool) -> Sequence[bytes]:
        """The policy's names for a file.

        Recordings of release 1 give an alias no device, so there the inode must do, and only for a file with several
        names.
        """
        return self.guarded.get((device, inode)) or (self.guarded.get((0, inode), ()) if hard_linked else ())

    def note_change(self, change: Change, touch: Touch, hard_linked: bool) -> None:
        file = (change.device, change.inode)
        if change.verb is CREATE:
            if self.changed_links or self.guarded:
                self.forget(change)
            if len(self.empty) < MAX_FILES:  # A file that is left out only loses an exemption.
                self.empty.add(file)
        elif hard_linked and self._gaps.has_room(self.changed_links, MAX_FILES, "the hard links that were changed"):
            self.changed_links[file] = touch

    def forget(self, change: Change) -> None:
        """Forgets what is known of an inode whose contents are new. A new file may reuse a deleted file's inode."""
        if self.changed_links:
            self.changed_links.pop((change.device, change.inode), None)
        if self.guarded and change.verb is CREATE:
            self.guarded.pop((change.device, change.inode), None)
