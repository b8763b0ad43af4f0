"""Descriptors that pile up."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from pydantic import Field

from observer.rules import Doc, Rule, RuleSettings
from observer.rules.common import SECOND
from observer.rules.exemptions import Exemption
from observer.rules.wording import quoted, seconds, shown
from observer.text import decode
from observer.v1 import events_pb2 as pb

_SHARED_MEMORY = (b"/memfd:", b"/dev/shm/")
_START_UP_FACTOR = 4  # A gain of this many times `growth` is too large to be a program's start-up.
_PLURALS = {
    pb.FILE_TYPE_FILE: "files",
    pb.FILE_TYPE_DIRECTORY: "directories",
    pb.FILE_TYPE_PIPE: "pipes",
    pb.FILE_TYPE_SOCKET: "sockets",
    pb.FILE_TYPE_TERMINAL: "terminals",
    pb.FILE_TYPE_DEVICE: "devices",
}


@dataclass(slots=True)
class _Climb:
    """The growth of one process's count of descriptors since it was last low."""

    base: int
    peak: int
    seq: int
    base_groups: dict[int, int]
    """The count of each type at the base."""
    base_ns: int
    """When the count was last seen at the base."""
    base_sample: int = 0
    """The sample that last showed the count at the base, if that was later than `seq`."""
    began_ns: int = 0
    """When a sample first showed a gain."""
    jumps: tuple[int, ...] = ()
    """The two largest gains between samples."""
    reported: bool = False

    def has_fallen_to(self, count: int) -> bool:
        return 2 * count < self.base + self.peak


class FdLeak(Rule):
    name = "fd-leak"
    weight = 0.15
    doc = Doc(
        summary="A process keeps opening descriptors without closing them.",
        fires="A process's count of open descriptors keeps growing from sample to sample, or one of its calls fails "
        "with EMFILE. The finding says what most of the descriptors are.",
        example="A script opens a socket for each of 500 requests over several seconds, and closes none of them.",
        clean="A process may open many descriptors in one burst, and may leave a few open when it exits. The finding "
        "for growth is withdrawn once over half of the gain is closed again, even just before the process ends. A "
        "browser that starts gains descriptors of many types, or shared memory, so such a gain counts only from four "
        "times `growth`.",
        tuning="Close each descriptor after use. If a program holds many by design, raise the threshold: `rules: "
        "{fd-leak: {growth: 500}}`.",
        blind="A leak that is over within `seconds` shows only if it reaches the limit. Descriptors that Python closes "
        "as it shuts down still count as leaked, but the rule takes another runtime's shutdown for the program's own "
        "closing.",
    )

    class Settings(RuleSettings):
        growth: int = Field(default=64, gt=0, description="How many descriptors a process must gain for a finding.")
        seconds: float = Field(default=1.5, ge=0, description="For how long the count must keep growing.")
        ignore: list[str] = Field(
            default=["*.jar", "*.jmod", "*.o", "*.a", "*.rlib"],
            description="Globs on files that class loaders and linkers keep open by design.",
        )

    settings: Settings

    def start(self) -> None:
        self._climbs: dict[int, _Climb] = {}
        self._last_sample = (0, 0)
        """The last sample's time and event number."""

    def on_sample(self, event: pb.Event) -> None:
        self._last_sample = (event.time_ns, event.seq)

    def on_descriptors(self, event: pb.Event) -> None:
        if event.descriptors.cause == pb.Descriptors.CAUSE_LIMIT:
            self._report(event, f"ran out of descriptors (EMFILE) with {event.descriptors.count} open", "limit")
            self.withdraw((event.process, "growth"))
            self._climbs.pop(event.process, None)
        elif event.descriptors.cause == pb.Descriptors.CAUSE_SAMPLE:
            self._follow(event)
        elif (climb := self._climbs.get(event.process)) and climb.has_fallen_to(event.descriptors.count):
            self._follow(event)  # The probes' own counts come in bursts, so they may end a climb but never start one.

    def on_exit(self, event: pb.Event) -> None:
        self._climbs.pop(event.process, None)

    def _follow(self, event: pb.Event) -> None:
        count, climb = event.descriptors.count, self._climbs.get(event.process)
        if climb is None or climb.has_fallen_to(count):
            if climb and climb.reported:
                self.withdraw((event.process, "growth"))
            groups: dict[int, int] = {group.type: group.count for group in event.descriptors.groups}
            self._climbs[event.process] = _Climb(count, count, event.seq, groups, event.time_ns)
        elif count > climb.peak:
            if not climb.began_ns and self._last_sample[0] - climb.base_ns > SECOND / 2:
                climb.base_ns, climb.base_sample = self._last_sample
            climb.jumps = tuple(sorted((*climb.jumps, count - climb.peak))[-2:])
            climb.peak, climb.began_ns = count, climb.began_ns or event.time_ns
            if climb.reported or not self._is_sustained(climb, event):
                return
            if self._is_start_up(climb, event.descriptors):
                self.exempt(event, Exemption.START_UP)
            else:
                climb.reported = True
                growth = f"grew from {climb.base} to {count} descriptors in {seconds(event.time_ns - climb.base_ns)}"
                self._report(event, growth, "growth", *filter(None, (climb.seq, climb.base_sample)))

    def _is_sustained(self, climb: _Climb, event: pb.Event) -> bool:
        """Whether the growth is large and steady.

        A sample may cut one burst in two, so at least a fifth of the gain must lie outside the two largest jumps.
        """
        gained = climb.peak - climb.base
        origins = [decode(group.origin) for group in event.descriptors.groups[:1]]
        return (
            gained >= self.settings.growth
            and 5 * sum(climb.jumps) <= 4 * gained
            and event.time_ns - climb.began_ns >= self.settings.seconds * SECOND
            and not any(fnmatchcase(origin, glob) for origin in origins for glob in self.settings.ignore)
        )

    def _is_start_up(self, climb: _Climb, now: pb.Descriptors) -> bool:
        """Whether the gain looks like a program's start-up.

        A leak repeats one mistake, so it gains one or two types.
        """
        gains = sorted(group.count - climb.base_groups.get(group.type, 0) for group in now.groups)
        is_mixed = 10 * sum(gain for gain in gains[:-2] if gain > 0) > climb.peak - climb.base
        is_shared_memory = any(group.origin.startswith(_SHARED_MEMORY) for group in now.groups[:1])
        return (is_mixed or is_shared_memory) and climb.peak - climb.base < _START_UP_FACTOR * self.settings.growth

    def _report(self, event: pb.Event, what: str, key: str, *evidence: int) -> None:
        for group in event.descriptors.groups[:1]:
            what += f", mostly {_PLURALS.get(group.type, 'others')} such as {shown(group.origin)}"
        message = f"{quoted(self.run.process(event.process))} {what}; close each one after use"
        self.report(event, message, key=(event.process, key), evidence=evidence)
