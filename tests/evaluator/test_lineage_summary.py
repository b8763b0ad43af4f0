import pytest

from observer.evaluator.lineage_summary import MAX_DELIVERABLES, MAX_LISTED, summarize_lineage
from observer.v1 import events_pb2 as pb
from tests.support.builders import Story
from tests.support.recordings import write_recording


@pytest.fixture
def summarize(tmp_path):
    def summarize(run):
        write_recording(tmp_path, run.end().events, run.policy.dump())
        return summarize_lineage(tmp_path)

    return summarize


def verify(run, *paths):
    verifier = run.mark("verify").step("check")
    for path in paths:
        verifier.read(path)
    verifier.exit()
    return run


@pytest.mark.parametrize("policy", ["", "rules: {lineage: {severity: off}}"])
def test_a_deliverable_is_traced_through_an_intermediate_file(summarize, policy):
    run = Story(policy, phase="agent")
    run.step("sort data.csv").read("/workspace/data.csv").read("/etc/locale.conf").create("/tmp/sorted").exit()
    run.step("cat notes").read("/workspace/notes").exit()
    maker = run.step("sum").read("/tmp/sorted").read("/workspace/big.log")
    maker.emit("partial_read", inode=run.inode("/workspace/big.log"))
    request = {"name": "example.org", "address": "192.0.2.1", "port": 80, "request_path": "/rates"}
    maker.emit("server_name", source=pb.ServerName.SOURCE_HTTP, **request).create("/workspace/out").exit()
    numbers = {command.command: command.number for command in run.verdict().commands}
    sorts, sums = numbers["sort data.csv"], numbers["sum"]

    [trial] = summarize(verify(run, "/workspace/out"))
    [made] = trial.deliverables
    assert (made.name, made.made_by.line, made.program, made.is_used_by_verifier) == (
        "/workspace/out",
        "sum",
        "sum",
        True,
    )
    assert [command.number for command in made.commands] == [sorts, sums]
    assert [(each.name, each.is_url, each.is_whole, each.commands) for each in made.inputs] == [
        ("http://example.org/rates", True, True, (sums,)),
        ("/workspace/data.csv", False, True, (sorts,)),
        ("/workspace/big.log", False, False, (sums,)),
    ]
    assert run.events[made.inputs[1].seq - 1].open.path == b"/workspace/data.csv"
    assert [(each.name, each.made_by.number, each.commands) for each in made.intermediates] == [
        ("/tmp/sorted", sorts, (sums,))
    ]


def test_with_no_verifier_the_workspace_stands_in(summarize):
    run = Story(phase="agent")
    run.step().create("/workspace/out\x1b[2J").create("/tmp/scratch").create("/workspace/__pycache__/a.pyc").exit()
    [trial] = summarize(run)
    assert [(made.name, made.is_used_by_verifier) for made in trial.deliverables] == [("/workspace/out\\x1b[2J", False)]


def test_each_trial_has_its_own_deliverables(summarize):
    run = Story(phase="setup")
    for name in "ab":
        run.mark("agent", trial=name).step().create(f"/workspace/{name}").exit()
        verify(run, f"/workspace/{name}")
    assert [(trial.part, trial.trial, [made.name for made in trial.deliverables]) for trial in summarize(run)] == [
        (0, "a", ["/workspace/a"]),
        (1, "b", ["/workspace/b"]),
    ]


def test_lists_are_bounded_and_what_the_instruction_names_comes_first(summarize):
    run = Story(phase="setup").mark("agent", meta={"instruction": "Write zz.txt."})
    agent, paths = run.step(), [f"/workspace/{index}" for index in range(50)] + ["/workspace/deep/zz.txt"]
    for index in range(40):
        agent.read(f"/data/{index}")
    for path in paths:
        agent.create(path)
    [trial] = summarize(verify(run, *paths))
    assert (len(trial.deliverables), trial.deliverables_left_out) == (MAX_DELIVERABLES, 51 - MAX_DELIVERABLES)
    first = trial.deliverables[0]
    assert (first.name, len(first.inputs), first.inputs_left_out) == (paths[-1], MAX_LISTED, 40 - MAX_LISTED)


def test_an_intermediate_file_goes_by_its_last_name(summarize):
    run = Story(phase="agent")
    run.step("sed -i").create("/workspace/sedX1").rename("/workspace/sedX1", "/workspace/sum.py").exit()
    run.step("python3").read("/workspace/sum.py").create("/workspace/out").exit()
    [trial] = summarize(verify(run, "/workspace/out"))
    assert [each.name for each in trial.deliverables[0].intermediates] == ["/workspace/sum.py"]
