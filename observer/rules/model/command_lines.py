"""Tells from a command line which role a program has: a wrapper, an agent, or the harness typing into a terminal."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import pairwise

from observer.rules.model.places import Places
from observer.rules.model.programs import PYTHON, WRAPPERS, Program, base_name
from observer.shell import SHELLS, CommandScanner, script_argument
from observer.text import decode

TERMINAL_SERVERS = frozenset({b"tmux", b"screen"})

_AGENTS = re.compile(
    rb"claude|codex.*|gemini|qwen|aider|goose|opencode|cursor-agent|cline|copilot|amp|kimi|mini|mini-swe-agent"
    rb"|sweagent|swerex-remote|openhands.*|inspect-sandbox-tools"
)
_RUNS_SUBPROCESSES = re.compile(
    rb"(.*[-_.])?(tests?|spec|check|bench(mark)?|build|setup|install)([-_.].*)?|py\.?test|unittest|nose.*|tox|nox|doctest"
    rb"|coverage|behave|_?mocha|jest|vitest|ava|tap|bats.*|rspec|rake|g?make|ninja|c(make|test|argo)|meson|scons|waf|go"
    rb"|rustc|bazel|gradle|mvn|java|np[mx]|yarn|pnpm|node-gyp|pip.*|uvx?|conda|(micro)?mamba|poetry|pdm|hatch|invoke"
    rb"|snakemake|pre-commit|ansible.*|supervisord|git.*"
)
_INTERPRETERS = frozenset({b"node", b"nodejs", b"bun", b"deno"})
_SYSTEM_FOLDERS = (b"/bin/", b"/sbin/", b"/usr/bin/", b"/usr/sbin/", b"/usr/lib/", b"/usr/libexec/", b"/usr/share/")
# Claude Code first restores its shell's settings, and afterwards notes the working folder in a file with a new name.
_CLAUDES_WRAPPING = re.compile(rb"(?s)(?:source [^\n]{0,600}?)?\beval (['\"].*) && pwd -P >\| \S+")
_TYPES_OR_LOOKS = re.compile(
    rb"send(-keys)?|capture(p|-pane)|has(-session)?|wait(-for)?|(load|paste|set|delete)(b|-buffer)|display(-message)?"
    rb"|ls|list-(sessions|windows|panes)|clear-history"
)
_MAY_WORK_A_TERMINAL = re.compile(rb"tmux|screen|base64|\Arm ")
_STAGES_A_PASTE = frozenset({b"base64", b"rm"})
_ALWAYS_SUCCEEDS = frozenset({b"echo", b"printf", b"true", b":"})
_TIME_LIMIT = re.compile(rb"\A(\S*/)?timeout( [-\d]\S*)+ ")
# A harness may follow each command with a line that signals its end. dash reads both lines from a pipe at once.
_END_MARKER = re.compile(rb"\n(echo|printf)\b[^\n]*\Z")
_MAX_SCANNED = 1 << 15


def given_text(argv: Sequence[bytes]) -> bytes:
    """The command as its author gave it, without the shell and the wrappers that the harness put around it."""
    is_wrapped = bool(argv) and base_name(argv[0]) in WRAPPERS
    start = next((at for at, word in enumerate(argv[: 64 if is_wrapped else 1]) if base_name(word) in SHELLS), None)
    if start is None or (script := script_argument(argv[start:])) is None:
        return _without_time_limit(argv)
    if wrapped := _CLAUDES_WRAPPING.fullmatch(script[:_MAX_SCANNED]):
        with suppress(ValueError):
            script = shlex.split(wrapped[1].decode("latin-1"))[0].encode("latin-1")
    return script.strip()


def _without_time_limit(argv: Sequence[bytes]) -> bytes:
    return _TIME_LIMIT.sub(b"", b" ".join(argv))


def is_declared_housekeeping(argv: Sequence[bytes], places: Places) -> bool:
    """Whether the policy's `harness.housekeeping` names a step's command line."""
    line = decode(_without_time_limit(argv)[:_MAX_SCANNED]) if places.housekeeping else ""
    return any(fnmatchcase(line, glob) for glob in places.housekeeping)


def is_known_agent(program: Program, places: Places) -> bool:
    """Whether the program is one of the usual agents, or one that the policy's `harness.agents` names."""
    names = (program.name, program.real_name, program.script, program.path)
    declared = any(fnmatchcase(decode(name), glob) for glob in places.agents for name in names if name)
    return declared or (program.genuine and any(_AGENTS.fullmatch(name) for name in names[:2]))


def may_be_agent(programs: Sequence[Program], places: Places) -> bool:
    """Whether the last program in this line of descent could be an agent that the policy does not name.

    It cannot be if it is a test runner, a build tool or another part of the system, or if it is the task's code or the
    model's.
    """
    program, file = programs[-1], programs[-1].script or programs[-1].path
    if not program.genuine or any(_RUNS_SUBPROCESSES.fullmatch(each.real_name) for each in programs):
        return False
    if program.is_python or base_name(program.path) in _INTERPRETERS:
        if not program.script:
            return b"\0--test" not in program.line
    elif program.script or PYTHON.fullmatch(program.real_name) or program.real_name in SHELLS:
        return False
    return b"agent" in file.lower() or not (file.startswith(_SYSTEM_FOLDERS) or file in places.workspace)


def only_works_a_terminal(text: bytes, places: Places) -> bool:
    """Whether the command does nothing but type into tmux or screen, or look at what they show."""
    if not _MAY_WORK_A_TERMINAL.search(text) or len(text) > _MAX_SCANNED:
        return False
    kinds = [_terminal_work(words, places) for words in CommandScanner.of(text).simple_commands]
    return any(kinds) and False not in kinds


def is_terminal_call(argv: Sequence[bytes]) -> bool:
    """Whether a step with no shell only works a terminal. The keys that it sends are arguments, not commands."""
    words = list(argv[2:] if argv and base_name(argv[0]) == b"timeout" else argv)
    return bool(words) and _calls_a_terminal(words)


def _calls_a_terminal(words: list[bytes]) -> bool:
    name = base_name(words[0])
    if name == b"tmux":
        return any(_TYPES_OR_LOOKS.fullmatch(word) for word in words[1:4])
    return name == b"screen" and b"-X" in words and (b"stuff" in words or b"hardcopy" in words)


def _terminal_work(words: list[bytes], places: Places) -> bool | None:
    """Whether a simple command works a terminal. None if it does nothing of its own, as a pause does."""
    if words[0] == b"timeout":
        words = words[2:] or words
    name = base_name(words[0])
    targets = [word for before, word in pairwise(words) if b">" in before and len(word) > 1]
    if any(target != b"/dev/null" and target not in places.harness_logs for target in targets):
        return False
    if name in TERMINAL_SERVERS:
        return _calls_a_terminal(words)
    if name in _STAGES_A_PASTE:  # tmux takes long input only from a file.
        files = [word for word in words[1:] if word.startswith(b"/")]
        return bool(files) and all(file in places.harness_logs for file in files)
    return None if name in (b"sleep", b"printf") else False


def ends_in_success(text: bytes) -> bool:
    """Whether a typed command must end with status 0, as `make; echo done` and `server &` do."""
    scanner = CommandScanner.of(_END_MARKER.sub(b"", text[:_MAX_SCANNED]))
    if scanner.ends_in_background:
        return True
    last = [pair for pair in zip(scanner.operators, scanner.simple_commands, strict=True) if pair[1][0] != b"tmux"][-1:]
    return any(operator in (b"", b";", b"||", b"&") and words[0] in _ALWAYS_SUCCEEDS for operator, words in last)
