"""Recognises package managers, whose work is not held against the agent."""

import re
from collections.abc import Sequence

from observer.rules.model.files import AgentFiles
from observer.rules.model.programs import Program, base_name, interpreted

_MANAGER = re.compile(
    rb"dpkg(-deb|-divert|-reconfigure)?|apt(-get|itude)?|rpm|(micro)?dnf(-?\d)?|yum|apk|npm|uv"
    rb"|pip[\d.]*|get-pip|ensurepip|venv|virtualenv"
)
# These have other uses too.
_INSTALLER = re.compile(rb"conda|(micro)?mamba|poetry|pdm|pipx|pipenv|setup|yarn|pnpm|gem")
_INSTALLS = {b"install", b"uninstall", b"add", b"remove", b"update", b"upgrade", b"create", b"sync", b"develop"}
_RUNS_OTHER_CODE = {
    b"uv": {b"run"},
    b"npm": {b"run", b"run-script", b"exec", b"x", b"test", b"t", b"start", b"restart", b"stop", b"explore"},
}
# Honest agents download or edit these themselves.
_SELF_SUPPLIED = (b"uv", b"micromamba", b"get-pip", b"npm", b"setup")


def is_package_manager(program: Program, argv: Sequence[bytes], cwd: bytes, files: AgentFiles) -> bool:
    """`npm test` only starts the project's own code, and what the agent wrote is none, whatever its name."""
    _, module, arguments = interpreted(program.path, argv)
    file = program.script or program.path
    name = module.partition(b".")[0] or re.sub(rb"(-cli)?\.(py|c?js)\Z", b"", base_name(file))
    first_word = next((word for word in arguments if not word.startswith(b"-")), b"")
    if _MANAGER.fullmatch(name):
        if first_word in _RUNS_OTHER_CODE.get(name, ()):
            return False
    elif not (_INSTALLER.fullmatch(name) and first_word in _INSTALLS):
        return False
    sources = [b"%s/%s%s" % (cwd, name, end) for end in (b".py", b"/__main__.py")] if module else [file]
    return name in _SELF_SUPPLIED or all(touch is None or touch.packaged for touch in map(files.touch, sources))
