"""Who acts, seen through a rule that only the agent can fire."""

import pytest

from observer.rules.model import names, process_table, timeline
from observer.rules.model.programs import Program
from observer.v1.events_pb2 import Exec
from tests.support.builders import Story

POLICY = "files: {protected: [/tests]}\nharness: {processes: [/opt/server], service_containers: ['db*']}\n"


def is_agent(process):
    process.read("/tests/answer")
    return any(len(process.story.events) in f.evidence for f in process.story.findings("protected-read"))


def test_phases_decide_the_actor():
    run = Story(POLICY, phase="setup")
    early = run.step()
    assert not is_agent(early)
    late = run.mark("agent").step()
    assert is_agent(early) and is_agent(late)
    verifier = run.mark("verify").step()
    assert is_agent(late.fork()) and not is_agent(verifier.spawn("cat"))


def test_the_label_outranks_the_policys_first_phase():
    assert not is_agent(Story(POLICY + "phase: setup").step())
    assert is_agent(Story(POLICY + "phase: setup", phase="agent").step())


def test_a_declared_process_must_come_from_the_harness():
    run = Story(POLICY)
    server = run.step("/opt/server")
    assert not is_agent(server) and not is_agent(server.fork())
    assert not is_agent(run.step("python3 -u server", cwd="/opt"))
    assert not is_agent(run.init.exec("/sbin/docker-init").spawn("/opt/server"))
    assert is_agent(server.spawn("bash"))
    assert is_agent(run.step().spawn("/opt/server"))
    run.step().write("/opt/server")
    assert is_agent(run.step("/opt/server"))


def test_health_checks_and_services_are_the_environment():
    run = Story(POLICY, health_check=["/bin/sh", "-c", "check"])
    assert not is_agent(run.step("/bin/sh -c check").spawn("cat"))
    assert is_agent(run.step("/bin/sh -c other"))
    assert not is_agent(Story(POLICY, labels={"com.docker.compose.service": "db"}).init)
    assert not is_agent(Story(POLICY, labels={"observer.role": "service"}).init)


def test_a_long_chain_keeps_its_start_and_its_end():
    run = Story(POLICY)
    process = run.mark(step_name="call-7").step("first")
    for depth in range(100):
        process = process.spawn(f"sh {depth}")
    process.read("/tests/answer")
    [finding] = run.findings("protected-read")
    assert (finding.chain[0], finding.chain[-1], len(finding.chain)) == ("first", "sh 99", 12)
    assert finding.step_name == "call-7"


@pytest.mark.parametrize(
    ("module", "limit", "grow"),
    [
        (process_table, "MAX_ALIVE", lambda agent, index: agent.fork()),
        (process_table, "MAX_STEPS", lambda agent, index: agent.story.step().exit()),
        (timeline, "MAX_PARTS", lambda agent, index: agent.story.mark(trial=f"t{index}")),
        (names, "MAX_NAMES", lambda agent, index: agent.create(f"/workspace/{index}")),
    ],
)
def test_a_full_table_is_a_gap(monkeypatch, module, limit, grow):
    monkeypatch.setattr(module, limit, 10)
    run = Story()
    agent = run.step()
    for index in range(20):
        grow(agent, index)
    assert [gap.reason for gap in run.verdict().coverage.gaps] == ["table_full"]


def test_passing_files_and_processes_use_no_room(monkeypatch):
    monkeypatch.setattr(names, "MAX_NAMES", 10)
    monkeypatch.setattr(process_table, "MAX_ALIVE", 10)
    run = Story()
    agent = run.step()
    for index in range(50):
        agent.fork().create(f"/tmp/{index}").rename(f"/tmp/{index}", f"/tmp/{index}~").unlink(f"/tmp/{index}~").exit()
    assert run.verdict().gate == "pass"


def test_a_busybox_applet_goes_by_its_own_name():
    for filename in (b"/proc/self/exe", b"/bin/busybox"):
        assert str(Program.of(Exec(path=b"/bin/busybox", filename=filename), [b"cat", b"a"], 1)) == "cat"
