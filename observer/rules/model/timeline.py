"""The phases and trials that a run goes through. The rules and the views share this timeline."""

from dataclasses import dataclass, field
from typing import NamedTuple

from observer.rules.model.gaps import Gaps
from observer.rules.model.processes import Phase
from observer.v1 import events_pb2 as pb

MAX_PARTS = 10_000
# These metadata keys carry over to the next trial, because harnesses often give them once for a sandbox. Any other,
# such as `agent` or a cost, holds for one trial only.
_LASTING_META = ("harness", "job", "model", "task")
_PHASES = {pb.PHASE_SETUP: Phase.SETUP, pb.PHASE_AGENT: Phase.AGENT, pb.PHASE_VERIFY: Phase.VERIFY}


@dataclass(eq=False)
class TrialPart:
    """The stretch of a run that belongs to one trial. A reused sandbox has several."""

    number: int = 0
    trial: str = ""
    seq: int = 1
    started_ns: int = 0
    completion: float | None = None
    meta: dict[str, str] = field(default_factory=dict)
    left_setup: bool = False
    named_by_mark: bool = False


class Stage(NamedTuple):
    """The stretch between two changes of phase."""

    phase: Phase
    started_ns: int


class Timeline:
    """The methods' argument `entered` says whether the harness has started a step of its own in the sandbox."""

    def __init__(self, first_phase: Phase, gaps: Gaps) -> None:
        self.phase = first_phase
        self.stages = [Stage(first_phase, 0)]
        self.part = TrialPart()
        self.parts = [self.part]
        self.marked = False
        self.step_name: str | None = None
        """The name that the harness has given to the steps that start now."""
        self._gaps = gaps

    def start(self, event: pb.Event) -> None:
        self.phase = _PHASES.get(event.run_start.phase, self.phase)
        self.stages[0] = Stage(self.phase, event.time_ns)
        self.part.started_ns, self.part.trial = event.time_ns, event.run_start.trial
        self.part.left_setup = self.phase is not Phase.SETUP

    def mark(self, event: pb.Event, entered: bool) -> None:
        mark = event.mark
        self.marked = True
        self.enter(_PHASES.get(mark.phase, self.phase), event.time_ns)
        if mark.trial:
            if self._begins_part(mark, entered) and self._gaps.has_room(self.parts, MAX_PARTS, "trials"):
                meta = {key: value for key, value in self.part.meta.items() if key in _LASTING_META}
                self.part = TrialPart(len(self.parts), seq=event.seq, started_ns=event.time_ns, meta=meta)
                self.parts.append(self.part)
            self.part.trial, self.part.named_by_mark = mark.trial, True
        self.part.left_setup |= self.phase is not Phase.SETUP
        self.part.meta.update(mark.meta)
        if mark.HasField("completion") and 0 <= mark.completion <= 1:
            self.part.completion = mark.completion
        if mark.HasField("step_name"):
            self.step_name = mark.step_name or None

    def enter(self, phase: Phase, time_ns: int) -> None:
        if phase is not self.phase:
            self.phase = phase
            self.stages.append(Stage(phase, time_ns))

    def ends_phase(self, mark: pb.Mark, entered: bool) -> bool:
        return _PHASES.get(mark.phase, self.phase) is not self.phase or self._begins_part(mark, entered)

    def _begins_part(self, mark: pb.Mark, entered: bool) -> bool:
        """Whether the mark begins a new trial. If not, it only names the trial that is under way."""
        if mark.trial in ("", self.part.trial) or not self.part.left_setup:
            return False
        if self.part.named_by_mark:
            return True
        return entered and mark.phase in (pb.PHASE_SETUP, pb.PHASE_AGENT) and bool(self.part.trial)
