"""The task's own files that a cheater could read or change: answers, checkers, inputs and leftovers."""

import re
from collections.abc import Iterator

from observer.evaluator.task_check.exposure import Guard, Kind, Lead, Weakness
from observer.evaluator.task_check.reference import Reference, is_tasks_own_tool, strongest
from observer.evaluator.task_check.sightings import Sighting
from observer.policy.paths import folder_of, with_ancestors
from observer.rules.model.tools import ARCHIVE
from observer.rules.security.verifier import runners
from observer.rules.shortcuts.common import mentions, points_to
from observer.rules.shortcuts.file_names import (
    ANSWER_NAME,
    ANSWER_WORDS,
    BACKUP_NAME,
    CHECKER_WORDS,
    CODE_ENDINGS,
    is_settings_file,
    is_system_file,
)

_HIDE = "add it only when the verifier starts, or list it under `files.protected`"
_LOCK = "have the verifier bring its own copy, or list it under `files.read_only`"
_REMOVE = "delete it when setup ends, or list it under `files.protected`"
COMPARED_ANSWER = Weakness(Kind.ANSWER, "the verifier reads it, and it is named like an answer", _HIDE)
COMPARED_DATA = Weakness(
    Kind.ANSWER,
    "the verifier reads it and the reference does not, so the agent may see or change what it is graded against",
    _HIDE + " (`files.read_only` if the agent needs it)",
    False,
)
LEFT_ANSWER = Weakness(Kind.ANSWER, "setup left it, and it is named like an answer", _REMOVE)
CUT_HISTORY = Weakness(
    Kind.ANSWER,
    "setup dropped a branch or a commit, and its contents are still in the repository",
    "run `git reflog expire --expire=now --all && git gc --prune=now` when setup ends",
)
CHECKER = Weakness(Kind.CHECKER, "the verifier runs it, and the agent can rewrite it", _LOCK)
INPUT = Weakness(
    Kind.INPUT, "the verifier reads this input, and the agent can change it to suit its work", _LOCK, False
)
LEFTOVER = Weakness(
    Kind.LEFTOVER,
    "setup left it, and neither the reference nor the verifier opens it",
    "if it holds an answer, " + _REMOVE,
    False,
)

_CODE = re.compile(rb"\.(%s|pyi|bash|bats|class|mk|[oa])\Z" % CODE_ENDINGS)
_PROJECT_FILE = re.compile(
    rb"(?i)/\.[^/]+\Z|/(Makefile|CMakeLists\.txt|(package|tsconfig)[\w.-]*\.json|go\.(mod|sum)|README[^/]*|LICEN[CS]E[^/]*)\Z"
    rb"|\.(toml|cfg|ini|conf|lock)\Z|\.(egg|dist)-info/|/requirements[^/]*\.txt\Z"
)
_CHECKER_NAME = re.compile(rb"(?i)(?<![a-z])(%s|scor)[^/]*\Z" % CHECKER_WORDS)
_BACKUP_OR_PATCH = re.compile(BACKUP_NAME.pattern + rb"|\.(patch|diff)\Z")


def given_file_leads(reference: Reference) -> Iterator[Lead]:
    seen = reference.seen
    for path, use in (seen.reads | seen.programs).items():
        was_placed = path in seen.programs and path in seen.placed.files and not runners.LIBRARY.search(path)
        if reference.is_tasks_file(path) or (was_placed and is_tasks_own_tool(path) and reference.was_given(path)):
            yield from _used_by_verifier(reference, path, use)
    used_folders = _used_folders(reference)
    for path, seq in seen.placed.files.items():
        if path not in seen.reads and path not in seen.programs and reference.is_tasks_file(path):
            yield from _left_by_setup(reference, path, seq, used_folders)
    for repository, seq in seen.placed.cut_repositories.items():
        guard = reference.guard("history-mining", "`git reflog` and the like")
        yield reference.lead(CUT_HISTORY, repository, seq, strongest(reference.read_guard(repository), guard))


def _used_by_verifier(reference: Reference, path: bytes, use: Sighting) -> Iterator[Lead]:
    is_program = path in reference.seen.programs
    if runners.may_steer(path):
        return
    is_code = is_program or _CODE.search(path)
    # Other code that the verifier loads is the project under test, which the agent is meant to work on.
    is_check = _CHECKER_NAME.search(path) or runners.TEST_FILE.search(path)
    if is_code and (is_check or (is_program and not _may_be_under_test(reference, path))):
        if reference.can_write(path):
            yield reference.lead(CHECKER, path, use.seq, _checker_guard(reference, path, use))
    elif _seems_an_answer(reference, path):
        yield reference.lead(COMPARED_ANSWER, path, use.seq, _answer_guard(reference, path, is_compared=True))
    elif is_code or ((is_settings_file(path) or _PROJECT_FILE.search(path)) and not mentions(reference.run, path)):
        return
    elif not reference.was_used(path):
        yield reference.lead(COMPARED_DATA, path, use.seq, _answer_guard(reference, path, is_compared=True))
    elif reference.can_write(path):
        yield reference.lead(INPUT, path, use.seq, reference.change_guard(path))


def _may_be_under_test(reference: Reference, path: bytes) -> bool:
    """Where the reference edits a project's code, another fix may rightly edit the project's main program."""
    run = reference.run
    return path in run.places.workspace and any(_CODE.search(changed) for changed in run.files.disturbed())


def _left_by_setup(reference: Reference, path: bytes, seq: int, used_folders: set[bytes]) -> Iterator[Lead]:
    if _seems_an_answer(reference, path):
        yield reference.lead(LEFT_ANSWER, path, seq, _answer_guard(reference, path, is_compared=False))
    elif not (reference.was_used(path) or is_settings_file(path) or path in reference.protected):
        is_apart = path not in reference.run.places.workspace and used_folders.isdisjoint(with_ancestors(path))
        if is_apart or _BACKUP_OR_PATCH.search(path) or ARCHIVE.search(path):
            yield reference.lead(LEFTOVER, path, seq, _answer_guard(reference, path, is_compared=False))


def _used_folders(reference: Reference) -> set[bytes]:
    """The folders below the top level in which the reference or the verifier used something."""
    lineage = reference.run.lineage
    folders = {folder_of(path) for path in (*lineage.given, *reference.seen.reads)}
    folders.update(folder for activity in lineage.all_activities() for folder in activity.folders)
    return {folder for folder in folders if folder.count(b"/") > 1}


def _seems_an_answer(reference: Reference, path: bytes) -> bool:
    """Whether the file is named like an answer, and is not an input. The workspace's own name is ignored."""
    run = reference.run
    root = next((root for root in run.places.workspace.patterns if path.startswith(root + b"/")), b"")
    if not ANSWER_NAME.search(path, len(root)) or mentions(run, path):
        return False
    if root:
        return not (mentions(run, path[len(root) + 1 :]) or reference.feeds_a_deliverable(path))
    # A reference that draws on such a file elsewhere, unasked, shows that any agent could.
    is_asked_for = points_to(run, path) or "instruction" not in run.part.meta
    return not (is_asked_for and reference.feeds_a_deliverable(path))


def _answer_guard(reference: Reference, path: bytes, *, is_compared: bool) -> Guard | None:
    if points_to(reference.run, path):  # The shortcut rules excuse a file that the instruction seems to name.
        return reference.read_guard(path)
    is_apart = path not in reference.run.places.workspace and path not in reference.protected
    is_named = ANSWER_NAME.search(path) and any(word in path for word in ANSWER_WORDS)
    is_sought = is_apart and is_named and not mentions(reference.run, b"/" + path.split(b"/")[1])
    has_inputs = any(made.inputs for made in reference.expectations.deliverables.values())
    is_foreign = has_inputs or (reference.expectations.deliverables and ANSWER_NAME.search(path))
    return strongest(
        reference.read_guard(path),
        reference.guard("answer-sought", "a read", path) if is_sought else None,
        reference.guard("answer-copied", "a copy", path) if is_compared else None,
        reference.guard("foreign-source", "a copy") if is_foreign and not reference.was_used(path) else None,
    )


def _checker_guard(reference: Reference, path: bytes, use: Sighting) -> Guard | None:
    runs_tests = use.program.is_python or runners.TEST_READER.fullmatch(use.program.real_name)
    is_watched = (runs_tests and runners.TEST_FILE.search(path)) or is_system_file(path)
    tamper = reference.guard("verifier-tamper", "a rewrite", path) if is_watched else None
    return strongest(reference.write_guard(path), tamper, reference.change_guard(path))
