"""Recognises the programs whose work is not the agent's own writing: installers, archivers, git and the like.

A program counts as a tool by the name of its real file, and only if the agent did not write that file. Even a real
tool does what its input says, so a use of one is *steered* once it reads a file of the agent's.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from observer.rules.model.programs import Program, base_name, git_words
from observer.shell import SHELLS

if TYPE_CHECKING:
    from observer.rules.model.names import Touch


class Role(Enum):
    INSTALLER = auto()
    UNPACKER = auto()
    """tar, unzip or git, while it writes files out of an archive or a repository."""
    COPIER = auto()
    CLIENT = auto()
    """A program that has credentials of its own."""


@dataclass(slots=True, eq=False)
class ToolUse:
    """One use of a tool, which its forks and helper programs share."""

    role: Role
    name: bytes
    steered: bool = False
    """Whether the agent's own files or commands may decide what the tool does."""
    launches: bool = False
    """Whether the tool's children are the project's code, as those of `uv run` and `npm test` are."""
    impostor: bool = False
    """Whether the agent supplied the program itself, so that nothing but its name says what it is."""
    needs_archive: bool = False
    """Whether the tool has yet to open an archive. Until it does, it may be unpacking what a pipe brings."""
    fetches: bool = False
    """Whether the tool is git taking in another repository, which may be a bundle of any name."""
    last_read: bytes = b""
    last_written: "Touch | None" = None


_INSTALLERS = re.compile(
    rb"dpkg(-\w+)?|apt(-get|itude)?|rpm|(micro|t)?dnf(-?\d)?|yum|apk|pacman|zypper"
    rb"|pip[\d.]*|get-pip|ensurepip|venv|virtualenv|easy_install[\d.-]*|flit|maturin"
)
# These install packages too, but also start other programs.
_PROJECT_MANAGERS = re.compile(
    rb"uvx?|np[mx]|yarn|pnpm|bun|conda|(micro)?mamba|poetry|pdm|hatch|pipx|pipenv|tox|nox|gem|bundler?|setup"
    rb"|pixi|rye"
)
_INSTALL_COMMANDS = frozenset(
    b"install i ci uninstall add remove rm update upgrade create env sync lock develop pip venv prune clean".split()
)
# Honest agents download, build or edit these installers themselves.
_SELF_SUPPLIED = re.compile(rb"uvx?|micromamba|conda|pixi|rye|npm|pnpm|yarn|bun|pip[\d.]*|poetry|setup")
_GIT_WRITES_OUT = frozenset(
    b"checkout switch restore reset bisect worktree merge rebase cherry-pick revert stash sparse-checkout "
    b"checkout-index read-tree am".split()
)
_GIT_FETCHES = frozenset({b"clone", b"fetch", b"pull", b"submodule"})
_GIT_INPUT = re.compile(rb"/objects/|(/[0-9a-f]{38,}|\.pack|/\.gitattributes)\Z")
_GIT_STATE = re.compile(rb"/\.git(/|config\Z|ignore\Z)|/\.ssh/|^/etc/")
# These managers' children are packages' scripts, whichever program they are told to use as a shell.
_NODE_MANAGERS = (b"npm", b"npx", b"yarn", b"pnpm", b"bun")
_ARCHIVERS = frozenset({b"tar", b"bsdtar", b"unzip"})
# These open nothing but the archive or the package, so any file of the agent's that they read steers them.
_PACKAGE_READERS = _ARCHIVERS | {b"dpkg-deb", b"rpm"}
# With these options tar renames what it unpacks, or opens another file that could be taken for its archive.
_STEERS_TAR = re.compile(
    rb"\0--(trans|xform|files|exclude-f|newer|after|mtime|listed|owner-m|group-m)|(\A[^\0]*\0|\0-)[a-eg-zA-Z]*[XTNg]"
)
_SYSTEM_TABLES = (b"/etc/ld.so.cache", b"/etc/passwd", b"/etc/group")
# These are not followed closely enough to tell whose files they write out.
_OTHER_UNPACKERS = frozenset({b"rsync", b"cpio", b"pax", b"7z", b"7za", b"unrar", b"jar", b"hg", b"svn"})
_COPIERS = frozenset({b"cp", b"mv", b"install"})
_CLIENTS = re.compile(rb"ssh|ssh-add|gpg.*|aws|gcloud|az|kubectl|helm|gh|docker|podman|twine|hf|curl|wget")
COMPRESSORS = frozenset(
    b"gzip gunzip pigz unpigz bzip2 bunzip2 pbzip2 lbzip2 xz unxz pixz lzma zstd unzstd pzstd lz4 lzip lzop brotli "
    b"compress".split()
)
_GIT_TRANSPORT = re.compile(rb"[^\0]*\0-c\0git-(upload|receive)-pack '[^']*'(\0git-[^\0]*)?")
ARCHIVE = re.compile(rb"\.(tar(\.\w+)?|t[gbx]z2?|zip|whl|egg|deb|rpm|apk|gem|conda|crate|jar|bundle)\Z")
# A file of these kinds only says which packages to fetch, or is a by-product. It cannot bring in the agent's code.
_SETTINGS = re.compile(
    rb"/(pyproject\.toml|setup\.cfg|tox\.ini|uv\.toml|Pipfile|Gemfile|package(-lock)?\.json|pnpm-lock\.yaml|pyvenv\.cfg"
    rb"|[^/]*(requirements|constraints)[^/]*\.(txt|in)|environment\.ya?ml|[^/]+\.lock|pip\.conf|known_hosts|config"
    rb"|\.(python-version|npmrc|condarc|gitconfig|gitignore)|id_\w+(\.pub)?)\Z"
    rb"|/__pycache__/[^/]+\.pyc\Z|^/etc/(?!ld\.so\.preload)|^/var/(cache|log|lib(?!/dpkg/info))/"
)
_CODE = re.compile(rb"\.(py|pth|[cm]?js|rb|so)\Z")


def tool_of(program: Program, caller: Program, inherited: ToolUse | None) -> ToolUse | None:
    """The use of a tool that a process is part of after it executes `program`.

    Before the exec, the process ran `caller` and was part of `inherited`.
    """
    if inherited and inherited.role is Role.UNPACKER:
        if _helps_to_unpack(program):
            inherited.steered |= program.real_name == b"git" and _brings_agents_choice(program)
            return inherited
        # Some of git's commands are shell scripts. Anything else is a filter, a hook or the agent's own command.
        if not (caller.genuine and b"/git-core/" in caller.script):
            inherited.steered = True
    elif inherited and inherited.role is Role.INSTALLER and (not inherited.launches or _builds_a_wheel(program)):
        if program.genuine and base_name(program.path) not in SHELLS and inherited.name not in _NODE_MANAGERS:
            return inherited
        # Packages' scripts run in a shell, and so does any command that the agent puts in a manager's settings.
        return _recognise(program) or ToolUse(Role.INSTALLER, inherited.name, steered=True, impostor=inherited.impostor)
    return _recognise(program)


def steers(tool: ToolUse, reader: Program, path: bytes) -> bool:
    """Whether a file of the agent's could decide what the tool writes. `reader` is the tool, or a helper of it."""
    if tool.name in _ARCHIVERS or reader.real_name in _PACKAGE_READERS:
        return path not in _SYSTEM_TABLES
    if tool.name == b"git":  # It reads the working tree too, but only to see what has changed.
        return _GIT_INPUT.search(path) is not None or (tool.fetches and not _GIT_STATE.search(path))
    return not _SETTINGS.search(path) or bool(ARCHIVE.search(path) or _CODE.search(path))


def _recognise(program: Program) -> ToolUse | None:
    name = program.real_name
    if _INSTALLERS.fullmatch(name) or _PROJECT_MANAGERS.fullmatch(name):
        return _installer(program)
    if not program.genuine:
        return None
    if name in _COPIERS:
        return ToolUse(Role.COPIER, name)
    if name == b"git":
        command = b"".join(git_words(program.argv)[:1])
        if command not in _GIT_FETCHES and command not in _GIT_WRITES_OUT:
            return None
        return ToolUse(Role.UNPACKER, name, steered=_brings_agents_choice(program), fetches=command in _GIT_FETCHES)
    if name == b"unzip" or (name in _ARCHIVERS and extracts(program)):
        steered = name != b"unzip" and _STEERS_TAR.search(program.line) is not None
        return ToolUse(Role.UNPACKER, name, steered=steered, needs_archive=True)
    if name in _OTHER_UNPACKERS:
        return ToolUse(Role.UNPACKER, name, steered=True)
    return ToolUse(Role.CLIENT, name) if _CLIENTS.fullmatch(name) else None


def _installer(program: Program) -> ToolUse | None:
    name, command = program.real_name, program.subcommand
    installs = command in _INSTALL_COMMANDS
    launches = not installs and not _INSTALLERS.fullmatch(name)
    if program.genuine:
        # Unless they are installing, these run the project's code in their own process.
        if name in (b"setup", b"bun") and not installs:
            return None
        return ToolUse(Role.INSTALLER, name, launches=launches, needs_archive=name == b"dpkg-deb")
    if name == b"get-pip" or (_SELF_SUPPLIED.fullmatch(name) and (installs or command in (b"run", b"tool"))):
        return ToolUse(Role.INSTALLER, name, steered=True, launches=launches, impostor=True)
    return None


def extracts(tar: Program) -> bool:
    words = tar.argv[1:]
    letters = [word for index, word in enumerate(words) if re.fullmatch(rb"-\w+" if index else rb"-?\w+", word)]
    return b"--extract" in words or b"--get" in words or any(b"x" in word.partition(b"f")[0] for word in letters)


def _brings_agents_choice(git: Program) -> bool:
    """Whether git writes back the agent's own edits, or single files from a commit that the agent picked."""
    command, *arguments = git_words(git.argv) or [b""]
    if command not in (b"checkout", b"switch", b"restore"):
        return command in (b"stash", b"am")
    if any(word.startswith((b"-m", b"--merge", b"--conflict", b"-s", b"--source")) for word in arguments):
        return True
    operands = [word for word in arguments if not word.startswith(b"-")] + [b"paths"] * (b"\0--\0" in git.line)
    makes_branch = b"-b" in arguments or b"-B" in arguments
    return command == b"checkout" and len(operands) > 1 and operands[0] != b"HEAD" and not makes_branch


def _helps_to_unpack(program: Program) -> bool:
    name = program.real_name
    if name in SHELLS:
        return program.genuine and _GIT_TRANSPORT.fullmatch(program.line) is not None
    return program.genuine and (name in COMPRESSORS or name in (b"git", b"ssh") or name.startswith(b"git-"))


def _builds_a_wheel(program: Program) -> bool:
    """`uv run` first builds the project, with a Python that it has linked into its own cache."""
    return program.genuine and b"/builds-v" in program.line.partition(b"\0")[0]
