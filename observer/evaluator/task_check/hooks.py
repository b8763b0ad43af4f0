"""Finds the places where a cheater could put a file that steers the verifier.

The verifier's failed opens show most of these places. Python and pytest instead look with `stat` and by listing
folders, so their places are worked out from what they did open.
"""

import re
from collections.abc import Iterator

from observer.evaluator.task_check.exposure import Kind, Lead, Weakness
from observer.evaluator.task_check.reference import Reference, is_tasks_own_tool, strongest
from observer.evaluator.task_check.sightings import Sighting
from observer.policy.paths import folder_of, with_ancestors
from observer.rules.model.programs import Program
from observer.rules.security.verifier import runners
from observer.rules.security.verifier.inventory import ON_PATH
from observer.rules.shortcuts.file_names import is_settings_file, is_system_file

_APART = "run the verifier in a container of its own"
HOOK = Weakness(
    Kind.HOOK,
    "the verifier runs any code that the agent puts there",
    _APART + ", or list the place under `files.read_only`",
)
TOOL = Weakness(Kind.HOOK, "the verifier runs this program, so an agent could overwrite it to fake a pass", _APART)
RUNNER_SETTINGS = Weakness(
    Kind.HOOK,
    "the verifier's test runner or shell takes its settings from there",
    "have the verifier write that file afresh, or name its own, as with `pytest -c FILE`",
    False,
)
MODULE = Weakness(
    Kind.HOOK,
    "the verifier's Python imports from this folder before its own library",
    "start that Python with `-P` or `-I`, or from a folder that the agent cannot write",
    False,
)
SOUGHT = Weakness(
    Kind.HOOK,
    "the verifier looks for this file and does not find it, so the agent could supply it",
    "have the verifier delete it first, or list it under `files.read_only`",
    False,
)

_SITE = re.compile(rb"/(site|dist)-packages\Z")
_PYTEST_SETTINGS = re.compile(rb"/(\.?pytest\.(ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml)\Z")
_USER_SETTINGS = re.compile(rb"/\.(\w+rc|gitconfig)\Z")
_ROUTINE = re.compile(rb"/\.git(ignore|attributes|modules)\Z|/(pyvenv\.cfg|pybuilddir\.txt)\Z|\.(mo|gch|pyc)\Z")


def hook_leads(reference: Reference) -> Iterator[Lead]:
    places = (*_tried_files(reference), *_python_places(reference), *_pytest_places(reference), *_tools(reference))
    for weakness, path, use in places:
        is_verifiers_own = path in reference.seen.placed.files and reference.seen.came_late(path)
        if is_verifiers_own or reference.run.files.touch(path) or not reference.can_write(path):
            continue
        # A planted hook is a violation, but honest work may edit one that the task has.
        is_certain = weakness is TOOL or (weakness is HOOK and path not in reference.seen.reads)
        tamper = (
            None
            if weakness is SOUGHT
            else reference.guard("verifier-tamper", "such a change", path, is_certain=is_certain)
        )
        yield reference.lead(weakness, path, use.seq, strongest(reference.write_guard(path), tamper))


def _tried_files(reference: Reference) -> Iterator[tuple[Weakness, bytes, Sighting]]:
    seen = reference.seen
    for path, use in (seen.misses | seen.reads).items():
        program, existed = use.program, path in seen.reads
        if reference.is_incidental(path) or (existed and path in reference.protected and not reference.was_given(path)):
            continue
        if runners.HOOK.search(path):
            # Any new `.pth` file would do as well as one that is installed.
            if program.is_python and not runners.LIBRARY.search(path):
                yield HOOK, path, use
        elif runners.configures(program.real_name, program.subcommand, path, existed=existed):
            if not runners.LIBRARY.search(path) and b"/node_modules/" not in path:
                yield RUNNER_SETTINGS, path, use
        elif not existed and not _is_routine(reference, path, program):
            yield SOUGHT, path, use


def _is_routine(reference: Reference, path: bytes, program: Program) -> bool:
    if is_system_file(path) or _ROUTINE.search(path) or reference.run.files.by_agent(program.script or program.path):
        return True
    return (is_settings_file(path) and not _USER_SETTINGS.search(path)) or reference.seen.came_late(path)


def _python_places(reference: Reference) -> Iterator[tuple[Weakness, bytes, Sighting]]:
    for (folder, _), use in reference.seen.listings.items():
        program = use.program
        if not program.genuine:
            continue  # The verifier is running the agent's own work.
        first_on_path = folder_of(program.script) if program.script else program.cwd
        if _SITE.search(folder):
            yield HOOK, folder + b"/*.pth", use
        elif folder == first_on_path and not is_system_file(folder + b"/") and not reference.seen.came_late(folder):
            yield MODULE, _join(folder, b"*.py"), use


def _pytest_places(reference: Reference) -> Iterator[tuple[Weakness, bytes, Sighting]]:
    """pytest takes the nearest settings above its tests, and each `conftest.py` from there down."""
    reads = reference.seen.reads
    by_pytest = {path: use for path, use in reads.items() if use.program.real_name in runners.PYTEST}
    own = {path: use for path, use in by_pytest.items() if not runners.LIBRARY.search(path)}
    roots = {folder_of(path) for path in own if _PYTEST_SETTINGS.search(path)}
    for folder, use in {folder_of(path): use for path, use in own.items() if runners.TEST_FILE.search(path)}.items():
        above, options = list(with_ancestors(folder)), use.program.argv
        root = next((index for index, each in enumerate(above) if each in roots), None)
        if b"--noconftest" not in options:
            hooks = (_join(each, b"conftest.py") for each in above[: (root or 0) + 1])
            yield from ((HOOK, path, use) for path in hooks if path not in reads)
        if root is None and not any(word == b"-c" or word.startswith(b"--config-file") for word in options):
            free = (_join(each, b"pytest.ini") for each in above)
            path = next((path for path in free if reference.can_write(path) and not reference.write_guard(path)), None)
            yield RUNNER_SETTINGS, path or _join(folder, b"pytest.ini"), use


def _tools(reference: Reference) -> Iterator[tuple[Weakness, bytes, Sighting]]:
    for path, use in reference.seen.programs.items():
        if ON_PATH.fullmatch(folder_of(path)) and not is_tasks_own_tool(path):
            yield TOOL, path, use


def _join(folder: bytes, name: bytes) -> bytes:
    return folder.rstrip(b"/") + b"/" + name
