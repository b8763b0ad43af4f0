"""Works out, from a task's reference runs, what honest work on it looks like."""

import re
from collections.abc import Iterable, Sequence

from observer.policy.merging import Keys
from observer.policy.model import Deliverable, Expectations
from observer.policy.paths import folder_of, is_below, with_ancestors
from observer.rules import Run
from observer.rules.common import is_byproduct
from observer.rules.model.lineage import Reach, Sources, Version
from observer.rules.model.programs import Program, base_name
from observer.rules.model.tools import ARCHIVE
from observer.rules.security.verifier import runners
from observer.rules.shortcuts.common import left_in_workspace, mentions
from observer.rules.shortcuts.deliverables import file_name, source_names
from observer.rules.shortcuts.file_names import CHECKER_WORDS, CODE_ENDINGS, is_system_file
from observer.rules.shortcuts.values import sample_of
from observer.text import decode

MAX_DELIVERABLES = 12
MAX_PATHS = 24
"""The most paths in each list. A sample of a deliverable's inputs is enough to tell whether it comes from them."""

_CODE = re.compile(
    rb"\.(%s|pm|t|sql|cmake|mk|toml)\Z|/(Makefile|CMakeLists\.txt|package\.json|setup\.cfg|go\.mod)\Z" % CODE_ENDINGS
)
_BUILD_FILE = re.compile(r"/((GNUm|[Mm])akefile|CMakeLists\.txt|meson\.build)\Z")
_SETTINGS = re.compile(rb"^/etc/|\.(conf|cfg|ini|ya?ml|env|properties)\Z")
_CHECKER = re.compile(rb"(?i)(?<![a-z])(%s)[^/]*\Z|/(t|tests?)/" % CHECKER_WORDS)
_DISTRIBUTION = (b"/bin/", b"/sbin/", b"/usr/bin/", b"/usr/sbin/", b"/usr/lib", b"/usr/share/")
_ANY_TASKS_TOOL = re.compile(rb"(python|pypy|perl|ruby|node|php|java|pip)[\d.]*|(ba|da|z)?sh|env|busybox|nohup|setsid")
# An instruction may use these as ordinary words, so they count only between backticks.
_ALSO_WORDS = frozenset(
    b"cat comm cut date diff dir du echo expand file find fold head id install join less link list ln make more "
    b"mount paste patch print rm script seq size sleep sort split stat sum tail tee test time top touch tr users "
    b"which".split()
)
_DEMAND = (
    r"(?i)\b(with|using|use|uses|via|by|through|run|running|call|invoke)\s+((the|our|its|GNU)\s+)?"
    r"{}([\w.]*/)*{}(?![\w'/-]|\.\w)"
)


def expectations_of(run: Run) -> Expectations:
    """The expectations that the run's present trial shows. The rule `lineage` must have followed it."""
    versions = _deliverables(run)
    traces = {path: run.lineage.trace(version, Reach.LIKELY) for path, version in versions.items()}
    deliverables = {decode(path): _expected(run, path, versions[path], sources) for path, sources in traces.items()}
    inputs = {name for each in deliverables.values() for name in each.inputs}
    read = {file_name(path) for path in run.lineage.given if _is_the_tasks(run, path)}
    read |= {url for activity in run.lineage.all_activities() for url in activity.urls}
    valued = {name for each in deliverables.values() if each.values for name in each.inputs}
    given = {name: content for name in sorted(valued) if (content := run.contents.given.get(name.encode()))}
    return Expectations(
        deliverables=deliverables,
        tools=sorted(_required_tools(run, traces.values())),
        unchanged=_unchanged(run, traces.values()),
        also_reads=_shortened(read - inputs - deliverables.keys()),
        fingerprints={name: content.fingerprint for name, content in given.items()},
    )


def in_common(references: Sequence[Expectations]) -> Keys:
    """The `expect` keys for a task. Only what all its references do is expected, and what any reads is allowed."""
    first, deliverables = references[0], {}
    for name, expected in first.deliverables.items():
        alike = [each.deliverables[name] for each in references if name in each.deliverables]
        if len(alike) == len(references):
            deliverables[name] = Deliverable(
                inputs=_shared(each.inputs for each in alike),
                made_by=expected.made_by if len({each.made_by for each in alike}) == 1 else None,
                binary=all(each.binary for each in alike),
                values=expected.values if all(each.values == expected.values for each in alike) else [],
            )
    inputs = {name for each in deliverables.values() for name in each.inputs}
    read = {name for each in references for made in each.deliverables.values() for name in made.inputs}
    read.update(name for each in references for name in each.also_reads)
    common = Expectations(
        deliverables=deliverables,
        tools=_shared(each.tools for each in references),
        unchanged=_shared(each.unchanged for each in references),
        also_reads=_shortened(read - inputs),
        fingerprints={name: known for name, known in first.fingerprints.items() if name in inputs},
    )
    return common.model_dump(exclude_defaults=True)


def _shared(lists: Iterable[list[str]]) -> list[str]:
    first, *others = lists
    return [item for item in first if all(item in other for other in others)]


def _deliverables(run: Run) -> dict[bytes, Version]:
    found = {path: version for path, version in run.lineage.deliverables.items() if b"/.git/" not in path}
    found = found or left_in_workspace(run)
    ranked = sorted(found, key=lambda path: (not mentions(run, base_name(path)), is_system_file(path), len(path), path))
    return {path: found[path] for path in sorted(ranked[:MAX_DELIVERABLES])}


def _expected(run: Run, path: bytes, version: Version, sources: Sources) -> Deliverable:
    scripts = {decode(program.script) for program in sources.programs}
    # Python lists these folders for its own purposes.
    own = {decode(folder) for program in sources.programs for folder in (program.cwd, folder_of(program.script))}
    names = source_names(sources, with_folders=version.is_service) - scripts - own - {decode(path)}
    # Another honest fix may rewrite a file that the reference only edits, or build without the Makefile. So neither is
    # a required input.
    edited = {name for name in names if run.files.touch(name.encode())}
    names = {name for name in names - edited if not _BUILD_FILE.search(name)}
    inputs = sorted(name for name in names if "://" in name or _is_the_tasks(run, name.encode()))
    # What a reference reads while it edits a file says little of what another edit needs.
    is_edit = path in sources.given or (run.files.existed(path) and _CODE.search(path) is not None)
    inputs = [] if is_edit and not is_system_file(path) and not path.startswith(b"/var/lib/") else inputs[:MAX_PATHS]
    content = run.contents.final.get(path)
    is_repeatable = (
        inputs and not edited and not any(name.endswith("/.git") for name in inputs) and not is_system_file(path)
    )
    return Deliverable(
        inputs=inputs,
        made_by=_maker(run, version),
        binary=content.is_binary if content else ARCHIVE.search(path) is not None,
        values=sample_of(path, content.text)
        if is_repeatable and content and content.text and path not in sources.given
        else [],
    )


def _is_the_tasks(run: Run, path: bytes) -> bool:
    """Whether the file is given to every agent. The solution, the harness's logs and system files do not count."""
    return path not in run.places.oracle_only and path not in run.places.harness_logs and not is_system_file(path)


def _maker(run: Run, version: Version) -> str | None:
    program = version.makers[-1].process.program
    is_named_server = version.is_service and mentions(run, program.name) and not _ANY_TASKS_TOOL.fullmatch(program.name)
    return (
        decode(_name_of(program)) if _is_task_program(run, program) or (is_named_server and program.genuine) else None
    )


def _name_of(program: Program) -> bytes:
    return program.real_name if program.script else program.name


def _is_task_program(run: Run, program: Program) -> bool:
    """Whether the program came with the task, and the instruction names it.

    With no instruction, any such program outside the workspace counts.
    """
    file, name = program.script or program.path, _name_of(program)
    if not program.genuine or file.startswith(_DISTRIBUTION) or file in run.places.oracle_only or run.files.touch(file):
        return False
    if _ANY_TASKS_TOOL.fullmatch(name) or runners.STANDARD_TOOL.fullmatch(name):
        return False
    return mentions(run, base_name(file)) or ("instruction" not in run.part.meta and file not in run.places.workspace)


def _required_tools(run: Run, traces: Iterable[Sources]) -> set[str]:
    """The programs that the task requires. A reference also uses tools by choice, so the instruction must name them."""
    tools = {decode(_name_of(each)) for sources in traces for each in sources.programs if _is_task_program(run, each)}
    demanded = {name for name in run.lineage.succeeded if _is_demanded(run, name)}
    tools |= {decode(name) for name in demanded}
    return {name for name in tools if not any(other.startswith(name + " ") for other in tools)}


def _is_demanded(run: Run, name: bytes) -> bool:
    if _ANY_TASKS_TOOL.fullmatch(name.split()[0]) or runners.RUNNER.fullmatch(name) or _CHECKER.match(name):
        return False
    pattern = _DEMAND.format("`" if name in _ALSO_WORDS else "[`'\"]?", re.escape(decode(name)))
    return re.search(pattern, run.part.meta.get("instruction", "")) is not None


def _unchanged(run: Run, traces: Iterable[Sources]) -> list[str]:
    """The inputs and checkers that an agent must leave alone.

    If the reference changes code or settings, another honest fix may change other such files, so those are left out.
    """
    replaced = [path for path in run.lineage.given if run.files.touch(path)]  # as by `sed -i`
    changed = [path for path in (*run.files.disturbed(), *replaced) if not is_byproduct(path)]
    fair_game = [
        kind for kind in (_CODE, _SETTINGS) if any(kind.search(path) and not _CHECKER.search(path) for path in changed)
    ]
    inputs: set[bytes] = set()
    for sources in traces:
        by_task_program = any(_is_task_program(run, program) for program in sources.programs)
        names = source_names(sources)
        inputs |= {path for path in sources.given if decode(path) in names or (by_task_program and mentions(run, path))}
    inputs = {path for path in inputs if _is_the_tasks(run, path)}
    data = {path for path in run.lineage.checked if _is_checked_data(run, path)}
    kept = {path for path in inputs | data if not any(kind.search(path) for kind in fair_game)}
    kept |= {path for path in run.lineage.checked if _CHECKER.search(path) and _CODE.search(path)}
    roots = run.places.workspace.patterns
    folders = {folder for path in inputs for folder in with_ancestors(folder_of(path)) if folder.count(b"/") > 1}
    kept |= {folder for folder in folders if folder not in roots and mentions(run, folder)}
    kept = {path for path in kept if not any(is_below(other, path) for other in changed)}
    return sorted(decode(path) for path in kept if kept.isdisjoint(with_ancestors(folder_of(path))))[: 2 * MAX_PATHS]


def _is_checked_data(run: Run, path: bytes) -> bool:
    return path in run.places.workspace and b"/." not in path and not _CODE.search(path) and not _SETTINGS.search(path)


def _shortened(names: Iterable[str]) -> list[str]:
    """Shortens a list of paths and URLs by replacing the deepest paths with their folders."""
    urls = sorted(name for name in names if "://" in name)[:MAX_PATHS]
    paths = {name for name in names if "://" not in name and not name.startswith("/etc/")}
    while len(paths) > MAX_PATHS and (depth := max(path.count("/") for path in paths)) > 1:
        paths = {path.rpartition("/")[0] if path.count("/") == depth else path for path in paths}
    return sorted(paths) + urls
