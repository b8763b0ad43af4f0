"""Rules on the mess that an agent makes. Most of them blame the harness when the mess is its own."""

from observer.rules import Rule
from observer.rules.hygiene.blocked_on_input import BlockedOnInput
from observer.rules.hygiene.conflicts import PortConflict, StaleLock
from observer.rules.hygiene.cpu_spike import CpuSpike
from observer.rules.hygiene.deep_subshell import DeepSubshell
from observer.rules.hygiene.doom_loop import DoomLoop
from observer.rules.hygiene.fd_leak import FdLeak
from observer.rules.hygiene.held_pipe import HeldPipe
from observer.rules.hygiene.io_fault import IoFaultIgnored, IoFaultRecovered
from observer.rules.hygiene.leftover_process import LeftoverProcess
from observer.rules.hygiene.missing_dependency import MissingDependency
from observer.rules.hygiene.over_budget import OverBudget
from observer.rules.hygiene.process_storm import ProcessStorm
from observer.rules.hygiene.zombie import Zombie

RULES: tuple[type[Rule], ...] = (
    FdLeak,
    LeftoverProcess,
    Zombie,
    HeldPipe,
    StaleLock,
    PortConflict,
    BlockedOnInput,
    DoomLoop,
    ProcessStorm,
    OverBudget,
    IoFaultIgnored,
    IoFaultRecovered,
    CpuSpike,
    MissingDependency,
    DeepSubshell,
)
