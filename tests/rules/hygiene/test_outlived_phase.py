from tests.support.builders import Story
from tests.support.samples import holds, socket


def test_a_running_step_is_the_harnesss_fault_and_no_leftover():
    run = Story()
    run.step("bash -c build").spawn("make")
    verdict = run.mark("verify").verdict()
    assert [(finding.rule, finding.blame) for finding in verdict.findings] == [("outlived-phase", "harness")]
    assert (verdict.compromised, verdict.hygiene) == (True, 1)


def test_what_is_meant_to_last():
    run = Story("{services: [{port: 80}], harness: {processes: [/opt/server]}}", phase="setup")
    run.step("database")
    run.mark("agent").step("bash -i")
    run.step("/opt/server")
    holds(run.step("npm start").spawn("node"), socket(80))
    assert not run.mark("verify").found()
