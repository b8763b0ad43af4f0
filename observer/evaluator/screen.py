"""Tests one path against the filters of all rules at once."""

import re
from collections.abc import Sequence
from functools import lru_cache

from observer.rules import Filter

_LEAF_DECIDES = -1
"""Stands in for a folder's mask when the whole path must be tested, because a filter's text spans the last slash."""

_FAILURES = Filter(failed=True, unplaced=False)
_MAX_FOLDERS = 2048
_MAX_LEAVES = 32_768  # A large project has tens of thousands of file names.
_MAX_REMEMBERED_BYTES = 200


class Screen:
    """Tests paths against several filters. An answer is a mask with one bit for each filter that the path passes.

    A run touches the same folders and the same file names (leaves) again and again, so the screen remembers a mask for
    each folder and for each leaf. Most paths then take two look-ups, however many filters there are. Runs with equal
    filters share one screen.
    """

    def __init__(self, filters: Sequence[Filter]) -> None:
        self.folders: dict[bytes, int] = {}
        self.leaves: dict[bytes, int] = {}
        """The remembered masks. If both are there and neither is negative, a path's mask is their union."""
        self._paths: dict[bytes, int] = {}
        """The masks of whole paths, in the folders where the last component decides, such as /etc."""
        self._filters = [(1 << place, _PathTest([each])) for place, each in enumerate(filters)]
        self._any = _PathTest(filters)
        needles = {needle for each in filters for needle in (*each.ends, *each.contains)}
        starts = {start for each in filters for start in (*each.starts, *(each.outside or ()))}
        self._spanned_ends = tuple(_spanned_folders(needles) - {b"/"})
        self._spanned_starts = _spanned_folders(starts)
        self.only_failures = all(each == _FAILURES for each in filters)
        self.unplaced, self.failed, self.hard_linked, self.block_device = (
            sum(getattr(each, condition) << place for place, each in enumerate(filters))
            for condition in ("unplaced", "failed", "hard_linked", "block_device")
        )

    def of_path(self, path: bytes) -> int:
        folder, _, leaf = path.rpartition(b"/")
        if (of_folder := self.folders.get(folder)) is None:
            of_folder = _remember(self.folders, folder, self._of_folder(folder), _MAX_FOLDERS)
        if of_folder == _LEAF_DECIDES or not leaf:
            mask = self._paths.get(path)
            return _remember(self._paths, path, self._exactly(path), _MAX_FOLDERS) if mask is None else mask
        if (of_leaf := self.leaves.get(leaf)) is None:
            of_leaf = _remember(self.leaves, leaf, self._of_leaf(b"/" + leaf), _MAX_LEAVES)
        return of_folder | of_leaf

    def _exactly(self, path: bytes) -> int:
        if not (self._any.by_start(path) or self._any.by_name(path)):
            return 0
        return sum(bit for bit, test in self._filters if test.by_start(path) or test.by_name(path))

    def _of_folder(self, folder: bytes) -> int:
        """The filters that pass every path in the folder."""
        head = folder + b"/"
        if not folder or head in self._spanned_starts or head.endswith(self._spanned_ends):
            return _LEAF_DECIDES
        if not (self._any.by_start(head) or self._any.search(head)):
            return 0
        return sum(bit for bit, test in self._filters if test.by_start(head) or test.search(head))

    def _of_leaf(self, leaf: bytes) -> int:
        """The filters that pass this name in every folder."""
        return sum(bit for bit, test in self._filters if test.by_name(leaf)) if self._any.by_name(leaf) else 0


screen_of = lru_cache(maxsize=32)(Screen)


class _PathTest:
    """Passes what any of the filters passes by its path."""

    def __init__(self, filters: Sequence[Filter]) -> None:
        self._starts = tuple({start for each in filters for start in each.starts})
        self._ends = tuple({end for each in filters for end in each.ends})
        self._outsides = [each.outside for each in filters if each.outside is not None]
        pieces = sorted({piece for each in filters for piece in each.contains})
        self.search = re.compile(b"|".join(map(re.escape, pieces)) if pieces else rb"\A(?!)").search

    def by_start(self, path: bytes) -> bool:
        return path.startswith(self._starts) or not all(map(path.startswith, self._outsides))

    def by_name(self, path: bytes) -> bool:
        return path.endswith(self._ends) or self.search(path) is not None


def _spanned_folders(texts: set[bytes]) -> set[bytes]:
    """The folder part of each text that has both a folder and a last component."""
    return {head + slash for head, slash, leaf in (text.rpartition(b"/") for text in texts) if slash and leaf}


def _remember(masks: dict[bytes, int], key: bytes, mask: int, limit: int) -> int:
    if len(masks) >= limit:
        masks.clear()
    if len(key) <= _MAX_REMEMBERED_BYTES:
        masks[key] = mask
    return mask
