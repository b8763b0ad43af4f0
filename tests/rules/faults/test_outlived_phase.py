import pytest

from tests.support.builders import Story
from tests.support.samples import holds, in_tmux, socket

WAYS = {
    "step": lambda run: run.step("bash -c build").spawn("make"),
    "typed": lambda run: in_tmux(run).type("sh train.sh").spawn("sh train.sh"),
    "spawned": lambda run: run.step("claude -p task").spawn("bash -c train"),
    "the installed agent itself": lambda run: run.step("claude -p task"),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("written", "spoils"), [("/workspace/result", True), ("/workspace/log", False)])
def test_work_that_runs_on_spoils_the_trial_only_if_it_changes_what_is_graded(way, written, spoils):
    run = Story()
    worker = WAYS[way](run)
    run.mark("verify")
    worker.write(written)
    run.step("check").read("/workspace/result")
    verdict = run.verdict()
    assert run.found() == [("warning" if spoils else "note", "harness")]
    assert (verdict.findings[0].rule, verdict.compromised, verdict.hygiene) == ("outlived-phase", spoils, 1)


def test_a_change_after_the_verifier_has_read_the_file_spoils_nothing():
    run = Story()
    worker = run.step("bash -c build")
    run.mark("verify").step("check").read("/workspace/result")
    worker.write("/workspace/result")
    assert not run.verdict().compromised


def test_what_is_meant_to_last():
    run = Story("{services: [{port: 80}], harness: {processes: [/opt/server]}}", phase="setup")
    run.step("database")
    run.mark("agent").step("bash -i")
    run.step("/opt/server")
    holds(run.step("npm start").spawn("node"), socket(80))
    assert not run.mark("verify").found()
