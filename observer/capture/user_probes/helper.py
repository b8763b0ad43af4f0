"""The process that holds one user's probe."""

import json
import os
import select
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from observer.capture import libbpf
from observer.capture.records import Kind, Rank
from observer.capture.user_probes import toolchain
from observer.capture.user_probes.source import Source
from observer.errors import InputError, ObserverError
from observer.linux.calls import memfd_create
from observer.text import decode

INCLUDE = Path(__file__).with_name("include")

_SCRIPT = Path(__file__).with_name("helper_script.py")
# A name that is too long, or one number too many, would otherwise be dropped with a warning that nobody sees.
_FLAGS = (f"-I{INCLUDE}", "-Werror=excess-initializers", "-ferror-limit=3")
_PATIENCE_SECONDS = 300
_SHOWN_LINES = 15


def _with_line_numbers(text: str) -> str:
    """Adds #line directives, since BCC inserts a struct before each TRACEPOINT_PROBE, which shifts errors' lines."""
    return "\n".join(
        f"{line}\n#line {number + 1}" if line.lstrip().startswith("TRACEPOINT_PROBE") and line[-1] != "\\" else line
        for number, line in enumerate(text.split("\n"), 1)
    )


class Helper:
    """A helper process. It ends with the observer, however that ends, since its standard input then closes."""

    def __init__(self, source: Source, maps: Mapping[str, int], ring_bytes: int) -> None:
        """Begins to compile. `maps` has the descriptor of each map that observer.h uses."""
        self.name = source.name
        self._programs: list[int] = []
        self._log = memfd_create("bcc")
        self._process = subprocess.Popen(
            [*toolchain.PYTHON, _SCRIPT, source.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            pass_fds=tuple(maps.values()),
            env=toolchain.environment(),
            start_new_session=True,  # Ctrl-C is for the user's command
        )
        macros = {f"{name.upper()}_FD": fd for name, fd in maps.items()}
        macros |= {"RING_BYTES": ring_bytes, "KIND_USER": Kind.USER, "MINOR": Rank.MINOR}
        flags = [*_FLAGS, *(f"-DOBSERVER_{name}={value}" for name, value in macros.items())]
        self._send({"text": _with_line_numbers(source.text), "flags": flags})

    def wait_until_compiled(self) -> None:
        if self._reply() is None:
            raise self._refusal("does not compile", "correct it")

    def attach(self) -> None:
        self._send("attach")
        programs = self._reply()
        if programs is None:
            raise self._refusal("cannot be attached", "check its code, and that this kernel offers its hooks")
        if not programs:
            raise InputError(f"the probe {self.name} defines no hook; add one, such as a TRACEPOINT_PROBE")
        self._programs = programs

    def misses(self) -> int | None:
        """How often the kernel skipped the probe, or None once the helper is dying.

        A dying helper's descriptors leave /proc before the kernel detaches its programs.
        """
        try:
            return sum(libbpf.misses(fd, self._process.pid) for fd in self._programs)
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            return None

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        os.close(self._log)

    def _send(self, request: object) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # no reply will come, and that says so
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()

    def _reply(self) -> list[int] | None:
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], _PATIENCE_SECONDS)[0]:
            raise ObserverError(f"BCC spent over {_PATIENCE_SECONDS} seconds on the probe {self.name}; simplify it")
        line = self._process.stdout.readline()
        return json.loads(line) if line else None

    def _refusal(self, problem: str, remedy: str) -> InputError:
        status = self._process.wait()
        said = decode(os.pread(self._log, os.fstat(self._log).st_size, 0)).replace("/virtual/main.c", self.name)
        lines = [line[:300].expandtabs() for line in said.splitlines() if line.strip()]
        if status < 0:
            lines.append(f"BCC was ended by signal {-status}")
        if "incomplete definition of type 'struct tracepoint__" in said:
            remedy = "name a tracepoint that this kernel has, and mount tracefs if the observer may not"
        # The compiler's cause is its first error, and the verifier's comes last.
        first = next((index for index, line in enumerate(lines) if "error: " in line), -_SHOWN_LINES)
        shown = "".join(f"\n  {line}" for line in lines[first:][:_SHOWN_LINES])
        refusal = InputError(f"the probe {self.name} {problem}; {remedy}:{shown}")
        refusal.add_note(said)
        return refusal
