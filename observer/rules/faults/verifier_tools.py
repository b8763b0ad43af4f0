"""Which programs a verifier relies on, and whether the agent is the reason that one does not work."""

import re

from observer.rules import Run
from observer.rules.model.programs import Program, base_name
from observer.rules.security.verifier import runners

_HELPERS = re.compile(rb"bc|xxd|expect|apt(-get)?|conda|poetry|pipx|mvn|gradle|dotnet|ctest|Rscript|ctrf")
_TEST_COMMANDS = {b"go", b"cargo", b"npm", b"yarn", b"pnpm", b"bun", b"make", b"mvn", b"gradle", b"dotnet"}
LAUNCHERS = frozenset({b"uv", b"uvx", b"npx", b"pipx", b"poetry", b"tox", b"nox"})
"""The programs that download a test runner and then start it."""
DOWNLOADERS = re.compile(
    rb"curl|wget|git(-remote-\w+)?|apt(-get)?|https?|pip[\d.]*|uvx?|np[mx]|yarn|pnpm|go|cargo|conda"
)
URL_HOST = re.compile(rb"\0(?:git\+)?(?:https?|git)://(?:[^/@\0]*@)?([\w.-]+)")
"""The host of each URL in a program's `line`."""
NETWORK_SETTINGS = (
    b"/etc/resolv.conf",
    b"/etc/hosts",
    b"/etc/pip.conf",
    b"/etc/apt/sources.list",
    b"/etc/nsswitch.conf",
)


def is_verifiers_tool(name: bytes) -> bool:
    """Whether verifiers commonly rely on this program. Any other may be the one that the agent was asked to make."""
    return bool(runners.STANDARD_TOOL.fullmatch(name) or _HELPERS.fullmatch(name))


def runs_tests(program: Program) -> bool:
    name = program.real_name
    if name in _TEST_COMMANDS:
        return program.subcommand in (b"test", b"check")
    is_test_file = bool(runners.TEST_FILE.search(program.script)) and not program.script.endswith((b".sh", b".bash"))
    return is_test_file or name == b"ctest" or (bool(runners.RUNNER.fullmatch(name)) and name not in LAUNCHERS)


def is_asked_for(run: Run, name: bytes) -> bool:
    """Whether the task's instruction tells the agent to install or build a program of this name."""
    instruction = run.part.meta.get("instruction", "").encode()
    verbs = rb"(?i)\b(install|build|compile|set up|upgrade|create)\w*\b[^.\n]{0,80}?"
    return re.search(verbs + rb"(?<![\w-])%s(?![\w-])" % re.escape(name), instruction) is not None


def agent_disturbed(run: Run, name: bytes) -> bool:
    """Whether the agent removed, moved or rewrote a program or a package of this name, or a folder of programs."""
    ending, inside = b"/" + base_name(name), b"/%s/" % base_name(name)
    return any(path.endswith((ending, b"/bin")) or inside in path for path in run.files.disturbed())
