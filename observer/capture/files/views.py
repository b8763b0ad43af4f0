"""The mounts that processes see after leaving the sandbox's mount namespace, as the probes have described them.

Every path here is the one that a file has in the sandbox's own tree, not the one that it has in the view.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from observer.capture.records import NO_MOUNT

MAX_MOUNTS = 50_000  # in all of a sandbox's views
_OWN_FOLDER_IN_PROC = re.compile(rb"/proc/(\d+|self|thread-self)(/|\Z)")


class Spot(NamedTuple):
    """A folder or file as it is reached through one mount."""

    mount: int
    path: bytes | None  # None: it has no known place in the sandbox


@dataclass
class MountView:
    root: Spot | None = None  # None until the description is complete
    mounted_at: dict[Spot, Spot] = field(default_factory=dict)  # a mount point, and the top of what covers it
    covers_own_folder_in_proc: bool = False

    def enter(self, spot: Spot) -> Spot:
        """What is seen at a spot, given that mounts can be stacked on it."""
        for _ in self.mounted_at:
            if spot not in self.mounted_at:
                break
            spot = self.mounted_at[spot]
        return spot

    def leave(self, spot: Spot) -> Spot:
        """The spot from which `..` goes up: for the top of a mount, that is its mount point."""
        points = {top: point for point, top in self.mounted_at.items()}
        while spot != self.root and spot in points:
            spot = points.pop(spot)
        return spot

    def has(self, mount: int) -> bool:
        if self.root is None:
            return False
        return mount in (NO_MOUNT, self.root.mount) or any(top.mount == mount for top in self.mounted_at.values())


class MountViews:
    def __init__(self) -> None:
        self._views: dict[int, MountView] = {}  # the least recently used comes first
        self._mounts = 0
        self._ancestors: set[bytes] = set()  # renaming one of these moves something that a view refers to

    def get(self, key: int) -> MountView:
        """An unknown view is empty, so no name can be resolved in it."""
        if (view := self._views.pop(key, None)) is None:
            return MountView()
        self._views[key] = view
        return view

    def add(self, key: int, top: Spot, point: Spot | None) -> None:
        """With no `point`, `top` is the root of the view."""
        if key not in self._views:
            self._mounts += 1
        view = self._views.setdefault(key, MountView())
        if point is None:
            view.root = top
        else:
            self._mounts += point not in view.mounted_at
            view.mounted_at[point] = top
            view.covers_own_folder_in_proc |= bool(_OWN_FOLDER_IN_PROC.match(point.path or b""))
            self._note(point)
        self._note(top)
        if max(self._mounts, len(self._ancestors)) > MAX_MOUNTS:
            self._forget_oldest()

    def renamed(self, path: bytes, new_path: bytes, *, exchange: bool) -> bool:
        """Moves mounts along with a renamed folder above them. Returns whether any view may have changed."""
        moves = [(path, new_path), (new_path, path)] if exchange else [(path, new_path)]
        if not any(old in self._ancestors for old, _ in moves):
            return False

        def moved(spot: Spot) -> Spot:
            for old, new in moves:
                if spot.path and (spot.path + b"/").startswith(old + b"/"):
                    return self._note(Spot(spot.mount, new + spot.path[len(old) :]))
            return spot

        for view in self._views.values():
            view.root = view.root and moved(view.root)
            view.mounted_at = {moved(point): moved(top) for point, top in view.mounted_at.items()}
        return True

    def _note(self, spot: Spot) -> Spot:
        path = spot.path
        while path and path not in self._ancestors:
            self._ancestors.add(path)
            path = path.rpartition(b"/")[0]
        return spot

    def _forget_oldest(self) -> None:
        """Keeps the newest views that fit in half the room."""
        views, self._views, self._mounts, self._ancestors = self._views, {}, 0, set()
        for key, view in reversed(views.items()):
            if max(self._mounts, len(self._ancestors)) > MAX_MOUNTS // 2:
                break
            self._views[key] = view
            self._mounts += 1 + len(view.mounted_at)
            for spot in (*view.mounted_at, *view.mounted_at.values(), view.root or Spot(NO_MOUNT, None)):
                self._note(spot)
        self._views = dict(reversed(self._views.items()))
