"""What `--capture-files` kept of the files of the present trial."""

from typing import NamedTuple

from observer.rules.model.gaps import Gaps
from observer.v1 import events_pb2 as pb

_MAX_FILES = 100_000
_MAX_BYTES = 64 << 20
_FINGERPRINT_LETTERS = 12


class Content(NamedTuple):
    seq: int
    sha256: str
    """Empty if the hash is not known."""
    size: int
    text: bytes | None
    """The file's contents, or None if they were not kept."""
    is_binary: bool

    @property
    def fingerprint(self) -> str:
        """What identifies the file between runs.

        Archives and databases contain timestamps, so they go by their size.
        """
        return f"{self.size} bytes" if self.is_binary or not self.sha256 else self.sha256[:_FINGERPRINT_LETTERS]


class Contents:
    def __init__(self, gaps: Gaps) -> None:
        self.final: dict[bytes, Content] = {}
        self.earlier: dict[bytes, Content] = {}
        self.given: dict[bytes, Content] = {}
        self._texts: dict[str, bytes] = {}
        self._bytes = 0
        self._gaps = gaps

    def add(self, event: pb.Event) -> None:
        file = event.file_content
        tables = {file.VERSION_FINAL: self.final, file.VERSION_EARLIER: self.earlier, file.VERSION_GIVEN: self.given}
        table = tables.get(file.version)
        if table is None or not self._gaps.has_room(table, _MAX_FILES, "captured files", blinding=False):
            return
        if not file.omitted and self._gaps.has_room(self._bytes, _MAX_BYTES, "captured text", blinding=False):
            self._texts[file.sha256] = file.data
            self._bytes += len(file.data)
        text = self._texts.get(file.sha256) if file.omitted in (0, file.OMITTED_REPEAT) else None
        table[file.path] = Content(event.seq, file.sha256, file.size_bytes, text, file.omitted == file.OMITTED_BINARY)

    def forget_files(self) -> None:
        """Clears the files for a new trial. The texts stay, since that trial's events may refer to them by hash."""
        for table in (self.final, self.earlier, self.given):
            table.clear()
