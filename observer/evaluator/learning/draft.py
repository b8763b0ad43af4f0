"""Drafts a policy from honest runs, and then judges the runs under it to make sure that they pass."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from observer.evaluator.evaluator import Evaluator
from observer.evaluator.learning.footprint import Footprint, Needs
from observer.evaluator.learning.references import Learned, learn_references
from observer.evaluator.learning.tuning import Tuning
from observer.evaluator.offline import audit, replay, stored_policy
from observer.evaluator.verdict import Verdict
from observer.policy import Policy, parse_policy
from observer.policy.merging import merge, without
from observer.policy.network import DNS_PORT, check_destination
from observer.policy.paths import folder_of, is_below, pattern_for
from observer.recording import Recording
from observer.text import host_and_port

MAX_PATHS = 20
SIBLINGS = 4
"""If one folder holds this many of the paths, the draft lists the folder instead."""
MAX_ROUNDS = 10
MARGIN = 3
MIN_BUDGET_SECONDS = 60
_LINE_LENGTH = 100


@dataclass(frozen=True)
class Draft:
    text: str
    doubts: list[str]


def draft_policy(run_dirs: Sequence[Path]) -> Draft:
    policies, verdicts = [], []
    for recording in map(Recording, run_dirs):
        policies.append(stored_policy(recording))
        verdicts.append(replay(recording, Evaluator(policies[-1], [Footprint])))
    # Keep only the keys that all the runs' policies share.
    shared = _common([policy.model_dump(exclude_defaults=True) for policy in policies])
    rules = shared.pop("rules", {})
    tuning = Tuning(rules, shared.pop("tasks", {}))
    learned = learn_references(run_dirs)
    for task, keys in learned.tasks.items():
        # Without a task's name, nothing says that the runs are of one task.
        if task != "*" and keys["expect"]:
            tuning.tasks[task] = merge(without(tuning.tasks.get(task, {}), "expect"), keys)
    text = "\n".join([*_header(len(verdicts), learned), *_lines(verdicts, Policy.model_validate(shared))]) + "\n"
    by_task = bool(tuning.tasks) or len({part.meta.get("task") for run in verdicts for part in run.parts}) > 1
    # A finding can stand for more acts than its `allow` line covers, so judge again until no violation is left.
    for rounds_left in reversed(range(MAX_ROUNDS)):
        draft = parse_policy(text + "".join(_tuning_lines(tuning)), "the draft")
        verdicts = [audit(run_dir, draft) for run_dir in run_dirs]
        if not tuning.excuse(verdicts, by_task=by_task, narrowly=rounds_left > 0):
            break
    doubts = [
        f"{run_dir} cannot pass under any such policy: {gap.detail}"
        for run_dir, verdict in zip(run_dirs, verdicts, strict=True)
        for gap in verdict.coverage.gaps[:1]
    ]
    return Draft(text + "".join(_tuning_lines(tuning)), [*doubts, *learned.doubts, *tuning.doubts()])


def _common(values: list[Any]) -> Any:
    first = values[0]
    if isinstance(first, dict):
        inner = {key: _common([value[key] for value in values]) for key in first if all(key in v for v in values)}
        return {key: value for key, value in inner.items() if value is not None}
    if isinstance(first, list):
        return [item for item in first if all(item in value for value in values)]
    return first if all(value == first for value in values) else None


def _header(runs: int, learned: Learned) -> Iterator[str]:
    yield f"# Drafted by `observer policy learn` to allow what {runs} run{'s' * (runs > 1)} did. Check it."
    if learned.doubts:
        yield f"# Only {len(learned.run_dirs)} of the {runs} served as references for what each task expects."


def _lines(verdicts: list[Verdict], kept: Policy) -> Iterator[str]:
    needs: list[Needs] = [verdict.facts[Footprint.name] for verdict in verdicts]
    workspace = _outermost(path for run in needs for path in run.workspace)
    yield from _entry("", "workspace", kept.workspace or [pattern_for(path) for path in workspace] or None)
    yield from _entry("", "phase", kept.phase if kept.phase != "agent" else None)
    yield "files:"
    yield from _entry(
        "  ", "protected", kept.files.protected, "Runs cannot show what is secret: add tests and answers."
    )
    yield from _entry("  ", "read_only", kept.files.read_only or None)
    writable = [pattern_for(path) for path in _shortened(path for run in needs for path in run.writable)]
    yield from _entry("  ", "writable", writable, "Where the agent changed files.")
    yield "network:"
    yield from _entry("  ", "allow", _hosts(needs), "What the agent contacted. Loopback needs no entry.")
    yield from _entry("  ", "deny", kept.network.deny or None)
    for section in ("commands", "harness"):
        yield from _entry("", section, getattr(kept, section).model_dump(exclude_defaults=True) or None)
    services = [service.model_dump(exclude_defaults=True) for service in kept.services]
    ports = {port for run in needs for port in run.ports} - {service.port for service in kept.services}
    services += ({"port": port} for port in sorted(ports))
    yield from _entry("", "services", services or None, "What the agent left listening.")
    budgets = {
        key: max(MIN_BUDGET_SECONDS, math.ceil(MARGIN * max(getattr(verdict.usage, key) for verdict in verdicts)))
        for key in ("wall_seconds", "cpu_seconds")
    }
    yield from _entry("", "budgets", budgets, f"{MARGIN} times the most that a run took, and at least a minute.")


def _tuning_lines(tuning: Tuning) -> Iterator[str]:
    for key, entries in (("rules", tuning.rules), ("tasks", tuning.tasks)):
        yield f"{key}:\n" if entries else ""
        for name, value in sorted(entries.items()):
            yield from (f"  # {reason}\n" for reason in tuning.reasons(key, name))
            yield from _nested("  ", name if key == "rules" else json.dumps(name), value)


def _nested(indent: str, key: str, value: Any) -> Iterator[str]:
    """What is too long for one line is spread over several."""
    line = f"{indent}{key}: {json.dumps(value)}"
    if len(line) <= _LINE_LENGTH or not isinstance(value, dict):
        yield from (f"{each}\n" for each in _entry(indent, key, value))
        return
    yield f"{indent}{key}:\n"
    for name, inner in value.items():
        yield from _nested(indent + "  ", name if name.replace("-", "_").isidentifier() else json.dumps(name), inner)


def _entry(indent: str, key: str, value: Any, comment: str = "") -> Iterator[str]:
    """The lines for one key. The value is written as JSON, which is valid YAML and quotes any hostile name safely."""
    if value is None:
        return
    if comment:
        yield f"{indent}# {comment}"
    line = f"{indent}{key}: {json.dumps(value)}"
    if len(line) > _LINE_LENGTH and isinstance(value, list):
        yield from (f"{indent}{key}:", *(f"{indent}  - {json.dumps(item)}" for item in value))
    else:
        yield line


def _outermost(paths: Iterable[bytes]) -> list[bytes]:
    kept: list[bytes] = []
    for path in sorted(set(paths), key=lambda path: path.split(b"/")):
        if not (kept and is_below(path, kept[-1])):
            kept.append(path)
    return kept


def _shortened(needed: Iterable[bytes]) -> list[bytes]:
    """Shortens a list of paths by replacing the deepest with their folders, but never with the root."""
    paths = _outermost(needed)
    crowds = Counter(map(folder_of, paths))
    paths = _outermost(folder_of(p) if crowds[folder_of(p)] >= SIBLINGS and p.count(b"/") > 2 else p for p in paths)
    while len(paths) > MAX_PATHS and (depth := max(path.count(b"/") for path in paths)) > 1:
        paths = _outermost(folder_of(path) if path.count(b"/") == depth else path for path in paths)
    return paths


def _hosts(needs: list[Needs]) -> list[str]:
    hosts = {host for run in needs for host in run.hosts}
    only_asked = {name for run in needs for name in run.lookups} - {name for name, _ in hosts}
    entries = []
    for host, port in sorted(hosts | {(name, DNS_PORT) for name in only_asked}):
        with suppress(ValueError):
            if "*" not in host and "?" not in host:
                entries.append(check_destination(host_and_port(host, port) if port else host))
    return entries
