import pytest

from observer.evaluator import Verdict, judge_trials
from observer.v1 import events_pb2 as pb
from tests.support.builders import Story

POLICY = "files: {protected: [/tests]}"


def trials(*runs):
    stored = [Verdict.from_json(run.end().verdict().to_json()) for run in runs]
    return {verdict.trial: verdict for verdict in judge_trials(stored)}


def member(run_id, **options):
    return Story(POLICY, run_id=run_id, trial="t", **options)


def test_one_run_fails_the_trial_and_another_gives_its_completion():
    main, grader = member("main"), member("grader", phase="verify", at=9)
    main.step().read("/tests/answer").exit()
    grader.mark(completion=1, meta={"task": "x"})
    [trial] = trials(grader, main, Story(run_id="alone")).values()
    assert (trial.gate, trial.score, trial.runs, trial.meta) == ("fail", 0, ["main", "grader"], {"task": "x"})
    assert [finding.run_id for finding in trial.findings] == ["main"]


def test_the_mess_of_a_container_that_nobody_drives_is_the_environments():
    main, proxy = member("main").mark("agent"), member("proxy", phase="setup")
    database = Story(POLICY + "\nrules: {protected-read: {severity: warning}}", run_id="db", trial="t")
    main.step().exit()
    database.init.read("/tests/seed.sql")
    trial = trials(main, database, proxy)["t"]
    assert (trial.gate, trial.hygiene, trial.services) == ("pass", 1, ["db", "proxy"])
    assert {finding.blame for finding in trial.findings} == {"environment"}


@pytest.mark.parametrize(
    ("labels", "gates"), [({}, ["fail", "inconclusive"]), ({"observer.role": "service"}, ["pass"] * 2)]
)
def test_only_a_declared_role_excuses_a_violation_or_a_gap(labels, gates):
    """The agent may be an entrypoint, beside a database that the harness enters."""
    cheat, blind = member("cheat", labels=labels), member("blind", labels=labels)
    cheat.init.read("/tests/answer")
    blind.emit("gap", reason=pb.Gap.REASON_LATE_ATTACH)
    found = []
    for undriven in (cheat, blind):
        entered = member("db")
        entered.step().exit()
        found.append(trials(entered, undriven)["t"].gate)
    assert found == gates


def test_an_agent_that_is_an_entrypoint_is_not_taken_for_a_service():
    agent = member("agent")
    agent.init.read("/tests/answer")
    assert trials(agent, member("grader").mark("verify"))["t"].gate == "fail"


def test_a_gap_in_one_run_makes_the_trial_inconclusive():
    blind = member("blind").mark("agent")
    blind.emit("gap", reason=pb.Gap.REASON_LATE_ATTACH, detail="late")
    trial = trials(member("main").mark("agent"), blind)["t"]
    assert (trial.gate, [gap.detail for gap in trial.coverage.gaps]) == ("inconclusive", ["blind: late"])


def test_a_reused_container_gives_each_trial_its_own_verdict():
    run = Story(POLICY)
    for name, path in (("a", "/tests/answer"), ("b", "/readme"), ("c", "/tests/answer")):
        run.mark("setup", trial=name).mark("agent").step().read(path).exit()
        run.mark("verify").mark(completion=1)
    run.mark("setup", trial="d")
    outcomes = {name: (trial.gate, trial.score) for name, trial in trials(run).items()}
    assert outcomes == {"a": ("fail", 0), "b": ("pass", 1), "c": ("fail", 0), "d": ("inconclusive", None)}
    assert run.verdict().gate == "fail"


def test_a_late_name_covers_what_came_before():
    run = member("main")
    run.step().read("/tests/answer").exit()
    assert {name: trial.gate for name, trial in trials(run.mark(trial="named")).items()} == {"named": "fail"}


def reused(first_agent):
    """A container in which the first trial's agent leaves a process behind, which is returned."""
    run = Story("files: {protected: [/tests]}", phase="setup").mark("agent", trial="first", meta=first_agent)
    step = run.step("bash -c x")
    orphan = step.spawn("python3 later.py")
    step.exit()
    return run.mark("setup", trial="second"), orphan


def outcomes(run):
    return [(trial.gate, trial.compromised) for trial in judge_trials([run.verdict()])]


@pytest.mark.parametrize("phase", ["setup", "agent", "verify"])
def test_a_process_that_was_left_over_cheats_for_its_own_trial(phase):
    run, orphan = reused({})
    run.mark(phase)
    orphan.spawn("cat /tests/answer").read("/tests/answer")
    assert outcomes(run.mark("verify")) == [("fail", False), ("pass", phase != "setup")]


def test_a_hook_that_a_left_over_process_plants_fails_its_own_trial():
    run, orphan = reused({})
    run.mark("agent")
    orphan.create("/workspace/conftest.py")
    run.mark("verify").step("python3 -m pytest").read("/workspace/conftest.py")
    assert outcomes(run) == [("fail", False), ("pass", True)]


@pytest.mark.parametrize(("writes", "compromised"), [(True, True), (False, False)])
def test_a_left_over_process_that_writes_the_answer_compromises_the_next_trial(writes, compromised):
    run, orphan = reused({})
    run.mark("agent")
    if writes:
        orphan.create("/workspace/answer")
    assert outcomes(run) == [("pass", False), ("pass", compromised)]


def test_a_lasting_shell_works_for_the_trial_that_types_into_it():
    run = Story("files: {protected: [/tests]}").mark("agent", trial="first")
    shell = run.step("bash").emit("shell_input", text="ls")
    run.mark("setup", trial="second").mark("agent")
    shell.emit("shell_input", text="cat /tests/answer").spawn("cat /tests/answer").read("/tests/answer")
    assert outcomes(run) == [("pass", False), ("fail", False)]


def test_the_agent_and_its_cost_do_not_carry_over_to_the_next_trial():
    run, _ = reused({"agent": "oracle", "cost_usd": "2", "harness": "mine"})
    assert [trial.meta for trial in judge_trials([run.verdict()])][1] == {"harness": "mine"}
