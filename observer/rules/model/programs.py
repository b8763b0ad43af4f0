"""What a process runs, and what its command line says of it."""

import posixpath
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from observer.shell import SHELLS
from observer.text import clip, printable
from observer.v1.events_pb2 import Exec

MAX_COMMAND = 200
MAX_LINE = 4096
INITS = frozenset({b"docker-init", b"tini", b"tini-static", b"dumb-init", b"catatonit", b"podman-init"})
WRAPPERS = INITS | frozenset(b"timeout env nice ionice nohup setsid stdbuf time sudo su runuser gosu bwrap".split())
"""Programs that only start another."""
PYTHON = re.compile(rb"(python|pypy)[\d.]*[dt]?")
_INTERPRETERS = SHELLS | {b"node", b"nodejs", b"perl", b"ruby"}
_SCRIPT_ENDING = re.compile(rb"(-cli)?\.(py|[cm]?js)\Z")
_GIT_VALUED = (b"-C", b"-c", b"--git-dir", b"--work-tree", b"--namespace", b"--grep", b"--author", b"-S", b"-G")


def base_name(path: bytes) -> bytes:
    return path.rpartition(b"/")[2]


def _without_ending(name: bytes) -> bytes:
    return _SCRIPT_ENDING.sub(b"", name) if b"." in name else name


def _nothing(path: bytes) -> bool:
    return False


class Program(NamedTuple):
    path: bytes = b""
    """The binary: for a script, its interpreter."""
    script: bytes = b""
    """The script that was executed, or given to a well-known interpreter."""
    name: bytes = b""
    """The base name that it was started by, which the caller chooses freely."""
    command: str = "?"
    """Its command line, shortened and safe to show."""
    seq: int = 0
    """The number of the `exec` event that started the program."""
    real_name: bytes = b""
    """The name of the binary, script or Python module that really runs, with no ending such as `.py`."""
    genuine: bool = False
    """Whether the agent wrote neither the binary nor the script, so that `real_name` can be trusted."""
    is_python: bool = False
    """Whether the binary is a Python that the agent did not write, whatever code it runs."""
    subcommand: bytes = b""
    """Its first argument that is not an option."""
    line: bytes = b""
    """The start of its arguments, joined by NUL."""
    cwd: bytes = b""

    @classmethod
    def of(cls, call: Exec, argv: Sequence[bytes], seq: int, by_agent: Callable[[bytes], bool] = _nothing) -> "Program":
        """`by_agent` tells whether the agent wrote the file at a path."""
        path, script, cwd = call.path, call.script, call.cwd
        binary, (operand, module, arguments) = base_name(path), interpreted(path, argv)
        # A shell can be given any name as an operand, and then take its commands from elsewhere.
        runs = script or (operand if binary not in SHELLS else b"") or path
        if not script and operand:
            script = posixpath.normpath(posixpath.join(cwd, operand[:MAX_LINE]))
        real_name = module.partition(b".")[0] or _without_ending(base_name(runs))
        if binary == b"busybox" and argv and not script:
            applet, *arguments = argv[1:] if base_name(argv[0]) == binary and argv[1:] else argv
            real_name = base_name(applet)
        own_binary = by_agent(path) or (bool(call.emulator) and by_agent(call.emulator))
        if module:
            own_code = any(by_agent(b"%s/%s%s" % (cwd, real_name, end)) for end in (b".py", b"/__main__.py"))
        else:
            own_code = bool(script) and by_agent(script)
        # Busybox's shell starts an applet by executing its own file, and only argv[0] says which applet.
        is_applet = call.filename == b"/proc/self/exe" or base_name(call.filename) == b"busybox"
        named = argv[0] if argv and is_applet else call.filename
        command = printable(b" ".join(argv[:MAX_COMMAND])[: MAX_COMMAND + 1] or path[:MAX_COMMAND])
        return cls(
            path,
            script,
            base_name(named or call.script or path),
            clip(command, MAX_COMMAND),
            seq,
            real_name[:MAX_COMMAND],
            genuine=not own_binary and not own_code,
            is_python=not own_binary and PYTHON.fullmatch(binary) is not None,
            subcommand=next((word for word in arguments if not word.startswith(b"-")), b"")[:MAX_COMMAND],
            line=b"\0".join(argv)[:MAX_LINE],
            cwd=cwd,
        )

    @property
    def argv(self) -> list[bytes]:
        return self.line.split(b"\0")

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
            not python
            and re.fullmatch(rb"-[a-z]*[cp]" if name in SHELLS else rb"-\w*[ep]|--(eval|print|import).*", word)
        ):
            break
    return b"", b"", ()


def git_words(argv: Sequence[bytes]) -> list[bytes]:
    """Git's subcommand and its arguments, without paths and the values of options."""
    name = base_name(argv[0]) if argv else b""
    words = [name.removeprefix(b"git-")] if name.startswith(b"git-") else []
    rest = iter(argv[1:])
    for word in rest:
        if word == b"--":
            break
        if word in _GIT_VALUED and not (words and word in (b"-C", b"-c")):
            next(rest, None)
        elif words or not word.startswith(b"-"):
            words.append(word)
    return words
