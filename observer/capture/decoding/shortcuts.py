"""Answers encode.c's questions about ordinary names, without decoding their records.

Each answer is a PathSource in one byte and then the path. It is None where the record needs decoding after all.
"""

import struct
from collections.abc import Iterator

from observer.capture.decoding.encoder import Need
from observer.capture.files.folders import SPECIAL_NAMES, ResolvedFolder
from observer.capture.files.resolver import Resolver
from observer.capture.records import Header

_TIME = struct.Struct(f"{Header.time.offset}xQ")
_ABSENT, _REFUSED, _UNLINKED, _REMOVED_FOLDER, _MADE_FOLDER, _LINKED, _RENAMED = map(int, list(Need)[1:])


class Shortcuts:
    """The answers for one batch of records. `names` gives the second name of each call that has two."""

    def __init__(self, resolver: Resolver, records: bytes, names: Iterator[bytes]) -> None:
        self._resolver = resolver
        self._folders = resolver.folders
        self._records = records
        self._names = names

    def answer(self, need: int, offset: int, key: bytes, name: bytes) -> bytes | None:
        if need >= _LINKED:
            return self._two_names(need, offset, key, name)
        if not (folder := self._folders.get(key) or self._resolve(offset, key, name)) or name in folder.special_names:
            return None
        node = folder.entries.get(name)
        if need <= _REFUSED:
            is_no_link = need == _ABSENT if node is None else self._resolver.is_no_link(node)
            return folder.opened_prefix + name if is_no_link else None
        for passed in folder.resolved.passed:
            passed.trusted = True
        if node is not None and node.trusted:  # A change to this node may show that an earlier path was wrong.
            return None
        answer = folder.changed_prefix + name
        if need == _MADE_FOLDER:
            self._resolver.made(answer[1:])
        elif node is not None:
            self._resolver.removed(answer[1:], directory=need == _REMOVED_FOLDER)
        return answer

    def _two_names(self, need: int, offset: int, key: bytes, name: bytes) -> bytes | None:
        """The answer has both paths, with a NUL between them."""
        new_key, new_name = next(self._names), next(self._names)
        if not (source := self._changed(offset, key, name)) or not (target := self._changed(offset, new_key, new_name)):
            return None
        for node in (source.entries.get(name), target.entries.get(new_name)):
            if node is not None and node.trusted:
                return None
        old, new = source.changed_prefix + name, target.changed_prefix + new_name
        if need == _LINKED:
            self._resolver.linked(old[1:], new[1:])
        else:
            self._resolver.renamed(old[1:], new[1:], exchange=False)
        return old + b"\0" + new

    def _changed(self, offset: int, key: bytes, name: bytes) -> ResolvedFolder | None:
        folder = self._folders.get(key) or self._resolve(offset, key, name)
        if folder is None or name in folder.special_names or not folder.is_below_start:
            return None
        self._resolver.changed(folder.resolved)
        return folder

    def _resolve(self, offset: int, key: bytes, name: bytes) -> ResolvedFolder | None:
        if name in SPECIAL_NAMES:
            return None
        folder = self._resolver.folder(key, _TIME.unpack_from(self._records, offset)[0])
        return None if self._resolver.misled else folder
