"""What a process runs, and what its command line says of it."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from observer.text import clip, printable
from observer.v1.events_pb2 import Exec

MAX_COMMAND = 200
SHELLS = frozenset({b"sh", b"bash", b"dash", b"ash", b"zsh", b"ksh", b"fish"})
INITS = frozenset({b"docker-init", b"tini", b"tini-static", b"dumb-init", b"catatonit", b"podman-init"})
PYTHON = re.compile(rb"(python|pypy)[\d.]*[dt]?")
_INTERPRETERS = SHELLS | {b"node", b"nodejs", b"perl", b"ruby"}


def base_name(path: bytes) -> bytes:
    return path.rpartition(b"/")[2]


@dataclass(frozen=True, slots=True)
class Program:
    path: bytes = b""
    """The binary: for a script, its interpreter."""
    script: bytes = b""
    """The script that was executed, or given to a well-known interpreter."""
    name: bytes = b""
    """The base name that it was started by."""
    command: str = "?"
    """Its command line, shortened and safe to show."""
    seq: int = 0
    """Its `exec` event."""

    @classmethod
    def of(cls, call: Exec, argv: Sequence[bytes], seq: int) -> "Program":
        line = printable(b" ".join(argv[:MAX_COMMAND])[: MAX_COMMAND + 1] or call.path[:MAX_COMMAND])
        script = call.script
        if not script and (operand := interpreted(call.path, argv)[0]):
            script = posixpath.normpath(posixpath.join(call.cwd, operand[:4096]))
        # Busybox runs its applets as /proc/self/exe, and only argv[0] says which.
        named = argv[0] if argv and call.filename == b"/proc/self/exe" else call.filename
        return cls(call.path, script, base_name(named or call.script or call.path), clip(line, MAX_COMMAND), seq)

    def __str__(self) -> str:
        return printable(self.name) or "a process"


def interpreted(path: bytes, argv: Sequence[bytes]) -> tuple[bytes, bytes, Sequence[bytes]]:
    """The script or else the Python module that an interpreter was told to run, and the arguments for that."""
    name = base_name(path)
    python = PYTHON.fullmatch(name)
    if not python and name not in _INTERPRETERS:
        return b"", b"", argv[1:]
    index = 1
    while index < len(argv):
        word = argv[index]
        index += 1
        if not word.startswith(b"-"):
            return word, b"", argv[index:]
        if python and (option := re.fullmatch(rb"-[A-Za-z]*?([mcWX])(.*)", word, re.DOTALL)):
            value = option[2] or b"".join(argv[index : index + 1])
            index += not option[2]
            if option[1] in b"mc":
                return b"", value if option[1] == b"m" else b"", argv[index:]
        elif word == b"-" or (
            not python and re.fullmatch(rb"-[a-z]*[cp]|--eval" if name in SHELLS else rb"-\w*[ep]", word)
        ):
            break
    return b"", b"", ()
