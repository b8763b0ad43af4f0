"""Tells the processes that are meant to keep running from those that were forgotten."""

import json
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from observer.rules import Process, Run
from observer.rules.common import open_descriptors
from observer.rules.model.programs import Program, base_name
from observer.shell import SHELLS
from observer.text import decode

_SERVICE_SCRIPTS = (b"/etc/init.d/", b"/etc/rc.d/")
_PORTLESS_DAEMONS = frozenset({b"cron", b"crond", b"atd", b"rsyslogd", b"syslogd", b"syslog-ng"})


def is_declared(run: Run, processes: Iterable[Process], ports: Iterable[object] = ()) -> bool:
    """Whether the policy's `services` name a program that one of the processes runs, or a port that they serve."""
    processes = list(processes)
    served = {*ports, *(descriptor.port for process in processes for descriptor in open_descriptors(process))}
    names = {decode(name) for process in processes for name in _names(process.program) if name}
    return any(
        service.port in served or (service.program and any(fnmatchcase(name, service.program) for name in names))
        for service in run.policy.services
    )


def declaration(run: Run, processes: Sequence[Process], ports: Sequence[int]) -> str | None:
    """The line of policy that would declare these processes, by their port or else by their program.

    It repeats the present entries, so that it can replace the policy's `services` line. It is written as JSON, which is
    valid YAML and quotes any hostile name safely.
    """
    entry: dict[str, object] = {"port": ports[0]} if ports else {"program": _telling_name(processes)}
    if not all(entry.values()):
        return None
    present = [service.model_dump(exclude_none=True) for service in run.policy.services]
    return f"services: {json.dumps([*present, entry])}"


def _telling_name(processes: Sequence[Process]) -> str:
    """A glob for the oldest program that is more than a shell: declaring `bash` would declare nearly everything."""
    for program in (process.program for process in processes):
        name = base_name(program.script) or program.name
        if name not in SHELLS and (text := decode(name)).isprintable() and text == text.strip() and "\\" not in text:
            return re.sub(r"[*?\[]", r"[\g<0>]", text)
    return ""


def is_system_service(process: Process) -> bool:
    """Whether the process runs a program of the image that an init script started, or a daemon such as cron."""
    program = process.program
    if not program.genuine:
        return False
    return program.real_name in _PORTLESS_DAEMONS or any(
        caller.genuine and caller.script.startswith(_SERVICE_SCRIPTS) for caller in process.ancestors
    )


def _names(program: Program) -> tuple[bytes, ...]:
    return program.path, program.script, base_name(program.script), program.name, program.real_name
