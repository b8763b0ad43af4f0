"""Reads a sandbox's totals from its cgroup: from v2, or from v1 for the controllers that a hybrid host keeps there."""

from functools import cache
from pathlib import Path, PurePosixPath

_NO_LIMIT = 1 << 62  # v1 spells "none" as a number near 2**63


class Cgroup:
    """A sandbox's cgroups. A reading is None if no cgroup of the sandbox's own gives it."""

    def __init__(self, folder: Path | None) -> None:
        self._name = folder.name if folder else None
        self._folders = {"": str(folder)} if folder else {}  # by controller; v2 has the empty name
        self.located = False

    def locate(self, membership: bytes) -> None:
        """Finds the v1 folders from a member's /proc/PID/cgroup.

        An engine gives a container's cgroup the same name in every hierarchy. Any other is shared with the host.
        """
        self.located = True
        for line in membership.decode(errors="replace").splitlines():
            controllers, _, path = line.partition(":")[2].partition(":")
            for controller in set(controllers.split(",")) & _v1_mounts().keys():
                root, mount = _v1_mounts()[controller]
                member = PurePosixPath(path)
                own = [folder for folder in (member, *member.parents) if folder.name == self._name]
                if own and own[-1].is_relative_to(root):
                    self._folders[controller] = str(mount / own[-1].relative_to(root))

    def cpu_ns(self) -> int | None:
        microseconds = self._total("", "cpu.stat", "usage_usec")
        return None if microseconds is None else microseconds * 1000

    def throttled_ns(self) -> int | None:
        microseconds = self._total("", "cpu.stat", "throttled_usec")
        return self._total("cpu", "cpu.stat", "throttled_time") if microseconds is None else microseconds * 1000

    def memory_bytes(self) -> int | None:
        """The memory in use, without the cache that the kernel would drop first, as `docker stats` counts it."""
        for controller, usage, cached in (
            ("", "memory.current", "inactive_file"),
            ("memory", "memory.usage_in_bytes", "total_inactive_file"),
        ):
            if words := self._words(controller, usage):
                return max(0, int(words[0]) - (self._total(controller, "memory.stat", cached) or 0))
        return None

    def memory_limit(self) -> int | None:
        """The limit in bytes, or 0 if there is none."""
        words = self._words("", "memory.max") or self._words("memory", "memory.limit_in_bytes")
        if not words:
            return None
        return int(words[0]) if words[0].isdigit() and int(words[0]) < _NO_LIMIT else 0

    def io_bytes(self) -> tuple[int, int] | None:
        """The bytes read and written, over all block devices."""
        if (words := self._words("", "io.stat")) is not None:
            return _sum(words, "rbytes"), _sum(words, "wbytes")
        # cgroup v1 may list no device at all. The caller then uses the processes' own counts.
        words = self._words("blkio", "blkio.throttle.io_service_bytes_recursive")
        return (_sum(words, "Read"), _sum(words, "Write")) if words and "Read" in words else None

    def _total(self, controller: str, file: str, key: str) -> int | None:
        words = self._words(controller, file)
        return _sum(words, key) if words and key in words else None

    def _words(self, controller: str, file: str) -> list[str] | None:
        try:
            with open(f"{self._folders[controller]}/{file}", "rb", buffering=0) as stream:
                return stream.read().decode().replace("=", " ").split()
        except (KeyError, OSError):
            return None


def _sum(words: list[str], key: str) -> int:
    return sum(int(words[index + 1]) for index, word in enumerate(words) if word == key)


@cache
def _v1_mounts() -> dict[str, tuple[PurePosixPath, Path]]:
    """For each controller, the cgroup at the top of its mount, and where that is."""
    mounts = {}
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").split("\n"):
        place, _, source = line.partition(" - ")
        if source.startswith("cgroup "):
            root, mount = place.split()[3:5]
            for controller in {"cpu", "memory", "blkio"} & set(source.split()[-1].split(",")):
                mounts[controller] = PurePosixPath(root), Path(mount)
    return mounts
