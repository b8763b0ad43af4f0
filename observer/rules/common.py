"""Questions about processes, commands and files that rules of several families ask."""

import re
from collections.abc import Iterator, Sequence

from observer.linux import signal
from observer.rules import Command, Phase, Process, Run, Source, Step
from observer.rules.model.programs import base_name
from observer.shell import SHELLS, takes_commands_from_input
from observer.v1 import events_pb2 as pb

SECOND = 1_000_000_000
ENDING_SIGNALS = frozenset({signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGKILL, signal.SIGTERM})
_MAX_DEPTH = 64
_BYPRODUCT = re.compile(
    rb"^/(dev/(?!shm/)|proc/|sys/)|/(__pycache__|\.(pytest|mypy|ruff)_cache|pytest-cache-files-\w+|#\d+)(/|$)"
)


def failed(subject: Process | Step | Command) -> bool:
    return bool(subject.code or subject.signal)


def finished_step(run: Run, event: pb.Event) -> Step | None:
    """The step that an `exit` event finishes, if it does."""
    step = run.process(event.process).step
    return step if step.first == event.process else None


def is_abandoned(command: Command) -> bool:
    """Whether the installed agent that started the command has ended, and left it running."""
    host = command.host
    return command.source is Source.SPAWNED and host is not None and host.phase is Phase.AGENT and not host.running


def with_live_ancestors(run: Run, process: Process) -> Iterator[Process]:
    """Yields the process, and then its live ancestors within its own step."""
    for _ in range(_MAX_DEPTH):
        yield process
        parent = run.alive.get(process.parent)
        if parent is None or parent.step is not process.step:
            return
        process = parent


def open_descriptors(process: Process) -> Sequence[pb.Descriptor]:
    return process.descriptors.held if process.descriptors else ()


def is_shell(process: Process) -> bool:
    return process.program.name in SHELLS or base_name(process.program.path) in SHELLS


def is_shell_session(process: Process) -> bool:
    """Whether the process is a shell that reads its commands from its input."""
    return is_shell(process) and takes_commands_from_input(process.program.argv)


def is_harness_program(run: Run, process: Process) -> bool:
    """Whether the process runs a file that the policy declares the harness's, no matter who started it or when."""
    paths = (process.program.path, process.program.script)
    return process.harness or any(path in run.places.harness and not run.files.touch(path) for path in paths)


def is_byproduct(path: bytes) -> bool:
    """Whether the path is a device, a kernel file, a nameless file (O_TMPFILE), or a tool's own cache."""
    return bool(_BYPRODUCT.search(path))
