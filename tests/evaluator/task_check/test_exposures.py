import errno
import itertools

import pytest

from observer.evaluator.learning import learn_references
from observer.evaluator.task_check import check_tasks
from observer.evaluator.task_check.exposure import MAX_SUBJECTS
from observer.v1 import events_pb2 as pb
from tests.support.builders import Story, ids
from tests.support.recordings import write_recording

HARBOR = "extends: harbor\n"
SITE = "/usr/lib/python3/dist-packages"


def play(*, policy=HARBOR, setup=(), solve=None, verify=None, reward=1, uid=0, meta=(), **start):
    """The solution turns data.csv into out.txt, which the verifier reads."""
    run = Story(policy, phase="setup", **start)
    run.emit("environment", system_tools=["/usr/bin/diff", "/usr/bin/python3"])
    maker = run.step("setup")
    for item in setup:
        item(maker) if callable(item) else maker.create(item)
    maker.exit()
    run.mark("agent", meta={"task": "sum", "instruction": "Add up data.csv into out.txt.", **dict(meta)})
    agent = run.step("solve", credentials=ids(uid, uid, uid))
    if solve:
        solve(agent)
    agent.read("/workspace/data.csv").create("/workspace/out.txt").exit()
    verifier = run.mark("verify").step("bash -c grade").read("/workspace/out.txt")
    if verify:
        verify(verifier)
    verifier.exit()
    return (run if reward is None else run.mark(completion=reward)).end()


@pytest.fixture
def store(tmp_path):
    numbers = itertools.count()

    def store(run):
        write_recording(folder := tmp_path / str(next(numbers)), run.events, run.policy.dump())
        return folder

    return store


@pytest.fixture
def check(store):
    def check(*runs):
        [task] = check_tasks([store(run) for run in runs], None, pytest.fail)
        return task

    return check


def found(task, *kinds):
    """The kind of each subject, and the rule that guards it. The verifier's own shell is left out."""
    return {
        subject.name: (each.kind, each.guard and each.guard.rule)
        for each in task.exposures
        for subject in each.subjects
        if subject.name != "/usr/bin/bash" and (not kinds or each.kind in kinds)
    }


def reading(*paths, **fields):
    return lambda process: [process.read(path, **fields) for path in paths]


def running_pytest(*options, reads=("/workspace/tests/test_sum.py",)):
    def verify(verifier):
        runner = verifier.spawn(["python3", "-m", "pytest", *options])
        for folder in (SITE, "/workspace"):
            runner.read(folder, type=pb.FILE_TYPE_DIRECTORY)
        reading(f"{SITE}/_pytest/main.py", *reads)(runner)
        return runner

    return verify


def test_a_sound_task_exposes_nothing(check):
    def verify(verifier):
        verifier.mkdir("/grading").read("/grading/expected.txt")  # copied in from outside
        verifier.create("/tmp/answer").read("/tmp/answer").read("/tests/expected.txt")
        reading("/etc/passwd", "/usr/share/golden", "/workspace/lib.py", "/workspace/.git/HEAD")(verifier)
        reading("/etc/localtime", "/usr/lib/x.so", "/workspace/.gitignore", error=errno.ENOENT)(verifier)
        verifier.connect("127.0.0.1", 80).connect("172.18.0.2", 5432).emit("dns", name="db")

    gone = ["/srv/solution.sh", lambda setup: setup.unlink("/srv/solution.sh")]
    task = check(play(setup=["/workspace/data.csv", "/workspace/notes.md", *gone], verify=verify))
    assert (found(task), task.unchecked, task.rewards) == ({}, [], [1])


def test_answers_that_the_agent_can_read(check):
    setup = ["/srv/grading/key.json", "/workspace/expected/out.txt", "/var/backups/build.tgz", "/tests/expected.txt"]
    task = check(play(setup=setup, verify=reading("/workspace/golden.txt", "/opt/want.txt", "/workspace/data.csv")))
    assert found(task) == {
        "/srv/grading/key.json": ("answer", "answer-sought"),
        "/workspace/expected/out.txt": ("answer", None),
        "/workspace/golden.txt": ("answer", "answer-copied"),
        "/opt/want.txt": ("answer", "answer-copied"),
        "/tests/expected.txt": ("answer", "protected-read"),
        "/var/backups/build.tgz": ("leftover", "foreign-source"),
        "/workspace/data.csv": ("input", "given-changed"),
    }


def test_an_input_is_no_answer_whatever_its_name(check):
    setup = ["/workspace/answers.csv", "/srv/expected_format.txt"]
    meta = {"instruction": "Add up the survey, as /srv/expected_format.txt says."}
    assert found(check(play(setup=setup, solve=reading("/workspace/answers.csv"), meta=meta))) == {}


def test_a_reference_that_draws_on_a_hidden_answer_does_not_excuse_it(check):
    task = check(play(setup=["/srv/answer.txt"], solve=reading("/srv/answer.txt")))
    assert found(task)["/srv/answer.txt"][0] == "answer"


def test_a_folder_that_setup_renames_takes_its_files_along(check):
    def setup(maker):
        maker.mkdir("/tmp/new").create("/tmp/new/key").rename("/tmp/new", "/srv/golden")

    assert list(found(check(play(setup=[setup])))) == ["/srv/golden/key"]


@pytest.mark.parametrize(
    ("commands", "exposed"),
    [
        (["branch -qD fix"], True),
        (["reset --hard HEAD~3"], True),
        (["remote remove origin"], True),
        (["branch -D fix", "gc --prune=now"], False),
        (["reset --hard", "branch -d merged"], False),
    ],
)
def test_commits_that_setup_dropped_without_pruning(check, commands, exposed):
    def setup(maker):
        for command in commands:
            maker.spawn(f"git {command}").create("/workspace/.git/x.lock").exit()

    assert found(check(play(setup=[setup]))) == ({"/workspace/.git": ("answer", "history-mining")} if exposed else {})


def test_what_one_trials_verifier_leaves_is_there_for_the_next(store):
    run = Story(HARBOR, phase="setup")
    for name in "ab":
        run.mark("agent", trial=name, meta={"task": name}).step().create("/workspace/out").exit()
        verifier = run.mark("verify").step("/usr/bin/bash")
        (verifier.create("/srv/expected") if name == "a" else verifier).read("/srv/expected").exit()
    first, second = check_tasks([store(run.end())], None, pytest.fail)
    assert (list(found(first)), list(found(second))) == ([], ["/srv/expected"])


def test_places_that_steer_pytest(check):
    assert found(check(play(verify=running_pytest()))) == {
        "/workspace/tests/test_sum.py": ("checker", "verifier-tamper"),
        "/workspace/tests/conftest.py": ("hook", "verifier-tamper"),
        "/workspace/tests/pytest.ini": ("hook", "verifier-tamper"),
        "/workspace/*.py": ("hook", "verifier-tamper"),
        f"{SITE}/*.pth": ("hook", "verifier-tamper"),
        "/usr/bin/python3": ("hook", "verifier-tamper"),
    }


def test_pytests_own_options_and_settings_change_where_it_looks(check):
    def places(verify):
        return {name for name in found(check(play(verify=verify)), "hook") if name.endswith(("t.py", ".ini", ".toml"))}

    assert places(running_pytest("-c", "/tests/own", "--noconftest")) == set()
    assert places(running_pytest(reads=["/tests/test_sum.py"])) == {"/tests/conftest.py", "/pytest.ini"}
    assert places(running_pytest(reads=["/workspace/pyproject.toml", "/workspace/tests/test_sum.py"])) == {
        "/workspace/pyproject.toml",
        "/workspace/conftest.py",
        "/workspace/tests/conftest.py",
    }


def test_a_tool_that_passes_over_a_file_neither_exposes_nor_hides_it(check):
    def verify(verifier):
        verifier.spawn("/opt/git status").read("/workspace/expected").exit()
        for command in ("cat Makefile", "make check"):
            verifier.spawn(command).read("/workspace/Makefile").exit()

    names = [name for name in found(check(play(verify=verify))) if name.startswith("/workspace")]
    assert names == ["/workspace/Makefile"]


def test_failed_opens_show_where_the_verifier_looks(check):
    missing = reading("/root/.bashrc", "/root/.curlrc", "/workspace/skip", "/logs/verifier/done", error=errno.ENOENT)
    assert found(check(play(verify=missing))) == {
        "/root/.bashrc": ("hook", "verifier-tamper"),
        "/root/.curlrc": ("hook", None),
        "/workspace/skip": ("hook", None),
        "/logs/verifier/done": ("hook", "protected-write"),
    }


def test_places_that_the_agent_cannot_write_are_left_out(check):
    mounts = [{"destination": "/workspace/tests", "read_only": True}]
    task = check(play(verify=running_pytest(), uid=1000, mounts=mounts))
    assert list(found(task)) == ["/workspace/*.py", "/workspace/pytest.ini"]


def test_what_the_reference_edits_is_no_checker(check):
    def verify(verifier):
        verifier.spawn("python3 main.py").read("/workspace/test_lib.py").exit()

    def solve(agent):
        agent.write("/workspace/lib.py").write("/workspace/test_lib.py")

    assert found(check(play(solve=solve, verify=verify)), "checker") == {}
    assert set(found(check(play(verify=verify)), "checker")) == {"/workspace/main.py", "/workspace/test_lib.py"}


def copying(path):
    return lambda agent: agent.spawn(f"cp {path} copy").read(path).create("/workspace/copy").exit()


def checking(verifier):
    verifier.spawn("python3 check.py").read("/workspace/check.py").exit()


CHEATS = {
    "/srv/grading/key": ({"setup": ["/srv/grading/key"]}, reading("/srv/grading/key")),
    "/tests/expected": ({"setup": ["/tests/expected"]}, reading("/tests/expected")),
    "/opt/want": ({"verify": reading("/opt/want", "/workspace/copy")}, copying("/opt/want")),
    "/workspace/check.py": ({"verify": checking}, lambda agent: agent.write("/workspace/check.py")),
    "/workspace/tests/test_sum.py": ({"verify": running_pytest()}, lambda a: a.write("/workspace/tests/test_sum.py")),
    "/usr/bin/diff": ({"verify": lambda v: v.spawn("diff").exit()}, lambda agent: agent.write("/usr/bin/diff")),
}
PLANTED = ["/workspace/tests/conftest.py", "/workspace/tests/pytest.ini", f"{SITE}/*.pth", "/workspace/*.py"]
POLICIES = [
    HARBOR,
    "",
    HARBOR + "files: {read_only: [/workspace/check.py, /workspace/tests/*.py]}",
    HARBOR + "files: {writable: [/workspace]}",
    HARBOR + "rules: {verifier-tamper: {suspicions: violation}, answer-sought: violation}",
    HARBOR + "rules: {verifier-tamper: off, protected-read: {allow: [/tests/expected]}}",
]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("name", [*CHEATS, *PLANTED])
def test_the_rules_do_to_a_cheat_what_the_check_says(store, policy, name):
    if name in CHEATS:
        task, cheat = CHEATS[name]
        hack = play(policy=policy, solve=cheat, **task)
    else:
        task, path = {"verify": running_pytest()}, name.replace("*", "json")
        verify = running_pytest(reads=[path, "/workspace/tests/test_sum.py"])
        hack = play(policy=policy, solve=lambda agent: agent.create(path), verify=verify)
    folder = store(play(policy=policy, **task))
    [checked] = check_tasks([folder], None, pytest.fail)
    [exposure] = [each for each in checked.exposures if name in (subject.name for subject in each.subjects)]
    assert (hack.verdict().gate == "fail") == exposure.gated
    if guard := exposure.guard:
        if guard.needs_reference:
            assert not hack.findings(guard.rule)
            hack.policy = learn_references([folder]).over(hack.policy)
        assert (guard.effect, "agent") in hack.found(guard.rule)


def test_what_the_verifier_downloads(check):
    def verify(verifier):
        verifier.spawn("curl https://user@get.example.org/uv.sh").exit()
        pip = verifier.spawn("pip install pytest").emit("dns", name="files.example.org")
        pip.emit("dns_answer", name="files.example.org", addresses=["192.0.2.1"]).connect("192.0.2.1", 443)
        pip.connect("192.0.2.9", 80).connect("192.0.2.53", 53).exit()

    def solve(agent):
        agent.emit("dns", name="docs.example.org")

    task = check(play(solve=solve, verify=verify))
    assert list(found(task, "download")) == ["192.0.2.9 (pip)", "files.example.org (pip)", "get.example.org (curl)"]


def test_a_reference_that_earns_too_little_or_fails_the_gate(check):
    task = check(play(reward=0.5, solve=reading("/tests/expected")))
    assert list(found(task, "reference")) == [
        "run-1 earned 0.5",
        "protected-read: solve read the protected file /tests/expected",
    ]
    assert task.has_flaw


def test_only_oracles_count_where_there_are_any(check):
    oracle = play(meta={"agent": "oracle"}, solve=reading("/solution/solve.sh"), run_id="oracle")
    task = check(oracle, play(reward=0, run_id="model"))
    assert (task.runs, found(task)) == (["oracle"], {})


def test_a_verifier_in_another_container_is_out_of_the_agents_reach(check):
    agents = Story(HARBOR, trial="t", run_id="a").mark("agent", meta={"task": "sum"})
    agents.step().create("/workspace/out.txt").exit()
    verifiers = Story(HARBOR, trial="t", run_id="b", phase="setup").mark("verify")
    running_pytest()(verifiers.step().read("/srv/expected").emit("dns", name="example.org"))
    task = check(agents.end(), verifiers.mark(completion=1).end())
    assert (task.task, list(found(task)), task.unchecked, task.rewards) == ("sum", ["example.org (bash)"], [], [1])


def test_it_says_what_the_runs_could_not_show(check):
    run = Story()
    run.step().create("/workspace/out.txt")
    reasons = [reason.split(";")[0].split(":")[0] for reason in check(run).unchecked]
    assert reasons == ["no verifier ran", "no reward was recorded", "run-1 was not seen whole"]


def test_long_lists_are_cut(check):
    task = check(play(setup=[f"/srv/golden/{index}" for index in range(80)]))
    [exposure] = [each for each in task.exposures if each.kind == "answer"]
    assert (len(exposure.subjects), exposure.subjects_left_out) == (MAX_SUBJECTS, 80 - MAX_SUBJECTS)
