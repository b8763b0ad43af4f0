"""The read-only layers of a container's image, which hold each file as it was before the container changed it.

Their places come from the engine or from the observer's own mount table. The sandbox's table is never asked, since a
sandbox that can mount could name any folder of the host there.
"""

import os
import re
import stat
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from observer.capture.contents.reading import UNREADABLE, FileReader, Reading
from observer.capture.files.root import Root

_LOWER_FOLDERS = re.compile(rb"[ ,]lowerdir\+?=([^,\n]+)")


def mounted_layers(root: Root) -> list[bytes]:
    """The lower folders of the overlay that is this root, the top one first, if the observer sees that mount."""
    if not (top := root.look(b"/")):
        return []
    device = b"%d:%d" % (os.major(top.status.st_dev), os.minor(top.status.st_dev))
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        if line.split(b" ", 3)[2] == device and b" - overlay " in line:
            folders = b":".join(_LOWER_FOLDERS.findall(line.partition(b" - overlay ")[2])).split(b":")
            return folders if all(folder.startswith(b"/") for folder in folders) else []
    return []


class ImageLayers:
    """Looks up files in an image's layers. Those never change, so a path that was checked stays free of symlinks."""

    def __init__(self, folders: Sequence[bytes]) -> None:
        self._holders: dict[bytes, Sequence[bytes]] = {b"": folders if all(map(os.path.isdir, folders)) else ()}
        """For each folder of the image, the layers that add to it."""

    def find(self, path: bytes) -> tuple[bytes, os.stat_result] | None:
        """The layer from which the image has this path, and the file's status there."""
        for layer in self._layers_of(path.rpartition(b"/")[0]):
            with suppress(OSError):
                status = os.lstat(layer + path)
                is_whiteout = stat.S_ISCHR(status.st_mode) and not status.st_rdev
                return None if is_whiteout else (layer, status)
        return None

    def read(self, reader: FileReader, path: bytes) -> Reading | None:
        """Reads a file from the image, or returns None if the image has nothing there."""
        if not (found := self.find(path)):
            return None
        if _has_attribute(found[0] + path, "metacopy"):  # The data is in another layer, perhaps under another name.
            return UNREADABLE
        with closing(Root()) as layer:
            layer.open_path(os.fsdecode(found[0]))
            return reader.read(layer, path)

    def _layers_of(self, folder: bytes) -> Sequence[bytes]:
        if (layers := self._holders.get(folder)) is None:
            layers, above = self._holders[b""], b""
            for name in folder.split(b"/")[1:]:
                above += b"/" + name
                if above not in self._holders:
                    self._holders[above] = _merged(layers, above)
                if not (layers := self._holders[above]):
                    break
        return layers


def _merged(layers: Sequence[bytes], folder: bytes) -> list[bytes]:
    """The layers that add to a folder. A file, a whiteout or an opaque folder hides those below it."""
    merged = []
    for layer in layers:
        with suppress(OSError):
            if not stat.S_ISDIR(os.lstat(layer + folder).st_mode):
                break
            merged.append(layer)
            if _has_attribute(layer + folder, "opaque") or _has_attribute(layer + folder, "redirect"):
                break
    return merged


def _has_attribute(path: bytes, name: str) -> bool:
    with suppress(OSError):
        return not {f"trusted.overlay.{name}", f"user.overlay.{name}"}.isdisjoint(
            os.listxattr(path, follow_symlinks=False)
        )
    return False
