"""All of a user's probes, and what they missed."""

import hashlib
from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import structlog

from observer.capture.gaps import gap
from observer.capture.user_probes import toolchain
from observer.capture.user_probes.helper import Helper
from observer.capture.user_probes.source import Source
from observer.v1.events_pb2 import Event, Gap

log = structlog.get_logger()


class UserProbes:
    """The probes given to `--probe`. With none, this does nothing and needs no BCC."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.digests = {source.name: hashlib.sha256(source.text.encode()).hexdigest() for source in sources}
        self._sources = sources
        self._helpers: list[Helper] = []
        self._misses: dict[str, int] = {}
        self._dead: list[str] = []
        self._told: WeakKeyDictionary[object, int] = WeakKeyDictionary()

    def compile(self, maps: Mapping[str, int], ring_bytes: int) -> None:
        if self._sources and not toolchain.find().matches:
            log.warning("a probe that reads kernel structs will misread them: the headers are another kernel's")
        for source in self._sources:
            self._helpers.append(Helper(source, maps, ring_bytes))
        for helper in self._helpers:
            helper.wait_until_compiled()

    def attach(self) -> None:
        for helper in self._helpers:
            helper.attach()

    def check(self) -> list[Event]:
        """Notes which helpers have died. Returns a gap for each probe that the kernel has skipped since last time."""
        gaps = []
        for helper in self._helpers:
            if helper.name in self._dead:
                continue
            misses = helper.misses()
            if misses is None:
                log.error("a probe's helper has died, so no run can pass; restart the observer", probe=helper.name)
                self._dead.append(helper.name)
            elif misses > self._misses.get(helper.name, 0):
                self._misses[helper.name] = misses
                detail = f"The kernel skipped the probe {helper.name} because one was already running on that CPU."
                gaps.append(gap(Gap.REASON_MISSING_PROBE, detail))
        return gaps

    def deaths(self, run: object) -> list[Event]:
        """A gap for each dead helper that `run` has not been told of, even if it died before the run began."""
        news = self._dead[self._told.get(run, 0) :]
        if news:
            self._told[run] = len(self._dead)
        return [gap(Gap.REASON_MISSING_PROBE, f"The helper that held the probe {name} has died.") for name in news]

    def close(self) -> None:
        while self._helpers:
            self._helpers.pop().close()
