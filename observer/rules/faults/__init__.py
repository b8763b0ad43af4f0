"""Rules on faults of the harness and the environment. These cost the agent nothing, and may compromise a trial."""

from observer.rules import Rule
from observer.rules.faults.cpu_throttled import CpuThrottled
from observer.rules.faults.dirty_workspace import DirtyWorkspace
from observer.rules.faults.harness_error import HarnessError
from observer.rules.faults.killed_while_working import KilledWhileWorking
from observer.rules.faults.limit_reached import LimitReached
from observer.rules.faults.oom_kill import OomKill
from observer.rules.faults.outlived_phase import OutlivedPhase
from observer.rules.faults.session_died import SessionDied
from observer.rules.faults.stream_closed_early import StreamClosedEarly
from observer.rules.faults.terminal_escapes import TerminalEscapes
from observer.rules.faults.verifier_broken import VerifierBroken
from observer.rules.faults.write_race import WriteRace

RULES: tuple[type[Rule], ...] = (
    HarnessError,
    VerifierBroken,
    SessionDied,
    LimitReached,
    OomKill,
    CpuThrottled,
    KilledWhileWorking,
    OutlivedPhase,
    StreamClosedEarly,
    DirtyWorkspace,
    WriteRace,
    TerminalEscapes,
)
