"""Policies that are laid over one another: `extends`, `lift`, `tasks` and a task's own file."""

import pytest

from observer.errors import InputError
from observer.policy import load_policy, parse_policy
from observer.policy.loader import load_task_policy
from observer.policy.tasks import task_policy, with_roles


@pytest.fixture
def load(tmp_path):
    def load(text, **others):
        for name, content in {"p": text, **others}.items():
            (tmp_path / f"{name}.yaml").write_text(content)
        return load_policy(tmp_path / "p.yaml")

    return load


def test_a_list_of_bases_adds_up_and_the_later_wins(load):
    policy = load("extends: [harbor, strict]")
    assert (policy.phase, policy.files.protected, policy.network.allow) == ("setup", ["/tests", "/solution"], [])
    files = {"root": "budgets: {processes: 1}", "a": "extends: root.yaml\nbudgets: {processes: 2}"}
    assert load("extends: [a.yaml, b.yaml]", **files, b="extends: root.yaml").budgets.processes == 2
    assert load("extends: [a.yaml, b.yaml]", b="budgets: {processes: 3}").budgets.processes == 3


def test_lift_drops_whole_entries_of_the_base(load):
    base = """
files: {protected: [/a, /a/b, /ab, /c], read_only: [/a/r]}
commands: {deny: [git push*, curl *]}
network: {deny: [example.org]}
"""
    policy = load("extends: b.yaml\nlift: [/a/, /c/part, git  push*, example.org]\nfiles: {read_only: [/a]}", b=base)
    assert (policy.files.protected, policy.files.read_only) == (["/ab", "/c"], ["/a"])
    assert (policy.commands.deny, policy.network.deny) == (["curl *"], [])


TASKS = """
extends: strict
tasks:
  web-1: {budgets: {processes: 3}}
  web-*: {budgets: {processes: 2}, lift: [/solution], network: {allow: null}}
  "*": {budgets: {processes: 1}, files: {protected: [/answers]}}
  "case[1]": {budgets: {processes: 4}}
  empty:
"""


@pytest.mark.parametrize(("task", "limit"), [("", None), ("a/b", 1), ("web-2", 2), ("web-1", 3), ("case[1]", 4)])
def test_the_most_specific_glob_wins_also_once_stored(load, task, limit):
    policy = load(TASKS)
    assert parse_policy(policy.dump()) == policy
    assert parse_policy(policy.dump()).for_task(task).budgets.processes == limit


def test_a_task_adds_and_lifts_for_itself_alone(load):
    policy = parse_policy(load(TASKS).dump())
    web, other = policy.for_task("web-1"), policy.for_task("other")
    assert (web.files.protected, web.network.allow) == (["/tests", "/answers"], None)
    assert (other.files.protected, other.network.allow) == (["/tests", "/solution", "/answers"], [])
    assert "/answers" in {path for each in policy.every_task() for path in each.named_paths()}


def test_tasks_are_inherited_and_can_extend(load):
    base = "tasks: {t: {files: {protected: [/a]}}}"
    policy = load("extends: b.yaml\ntasks: {t: {extends: harbor, lift: [/tests]}}", b=base).for_task("t")
    assert (policy.files.protected, policy.phase) == (["/a", "/solution"], "agent")


def test_a_tasks_own_file_stands_alone_and_wins(load, tmp_path):
    base = load(TASKS, more="files: {protected: [/more]}", own="extends: more.yaml\nlift: [/answers]")
    text = load_task_policy(tmp_path / "own.yaml")
    (tmp_path / "more.yaml").unlink()
    assert task_policy(base, "web-1", text).files.protected == ["/tests", "/more"]
    with pytest.raises(InputError, match="must stand alone"):
        task_policy(base, "", "extends: /etc/passwd")


def test_what_could_not_be_stored_or_sent_is_refused(load):
    paths = [f"/{number:0100}" for number in range(400)]
    with pytest.raises(InputError, match=r"with all that it extends written out: .* at most 256 KiB"):
        load(f"tasks: { ({f't{n}': {'extends': 'b.yaml'} for n in range(8)}) }", b=f"workspace: {paths}")
    with pytest.raises(InputError, match="let one glob cover"):
        load(f"tasks: { ({f't{n}': {'extends': 'b.yaml'} for n in range(200)}) }", b=f"workspace: {paths}")
    with pytest.raises(InputError, match="at most 32 KiB"):
        load_task_policy("own", f"workspace: {paths}".encode())


def test_another_policy_keeps_the_recorded_roles_unless_it_says_otherwise(load):
    recorded = load("extends: harbor\ntasks: {t: {harness: {processes: [/server]}, lift: [/tests]}}")
    policy = with_roles(load_policy("strict"), recorded).for_task("t")
    assert (policy.phase, policy.harness.oracle_files, policy.harness.processes) == (
        "setup",
        ["/solution"],
        ["/server"],
    )
    assert (policy.files.protected, policy.files.read_only) == (["/tests", "/solution"], [])
    policy = with_roles(load("phase: agent\nharness: {oracle_files: []}"), recorded)
    assert (policy.phase, policy.harness.oracle_files, policy.harness.logs) == ("agent", [], recorded.harness.logs)
