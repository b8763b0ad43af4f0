import pytest

from observer.v1 import events_pb2 as pb
from tests.support.builders import Story, policy_of
from tests.support.samples import holds, left_by_a_step, pipe, socket, tear_down

RULE = "leftover-process"
AGENTS = [("warning", "agent")]


def test_it_is_judged_once_when_the_agent_phase_ends():
    run = Story()
    workers = [left_by_a_step(run, "sleep 300") for _ in range(3)]
    assert not run.found(RULE)
    tear_down(run.mark("verify"), *workers)
    [finding] = run.findings(RULE)
    assert (finding.blame, finding.count, finding.phase) == ("agent", 3, "agent")
    assert "`sleep 300`" in finding.message


@pytest.mark.parametrize("dies_first", [False, True])
def test_a_teardown_ends_the_phase_in_either_order_of_exits(dies_first):
    run = Story()
    worker = left_by_a_step(run, "sleep 300")
    if dies_first:
        worker.exit(signal=9)
    assert tear_down(run, *[worker] * (not dies_first)).found(RULE) == AGENTS


def test_a_teardown_does_not_turn_a_running_step_into_a_leftover():
    run = Story()
    shell = run.step("bash -c build")
    child = shell.spawn("make")
    shell.exit(signal=9)
    assert not tear_down(run, child).found(RULE)


def test_without_a_container_the_command_is_a_step():
    run = Story(container=False)
    left_by_a_step(run, "sleep 300")
    assert run.end(pb.RunEnd.REASON_COMMAND_ENDED).found(RULE) == AGENTS


def test_stopping_the_observer_ends_no_phase():
    run = Story()
    left_by_a_step(run, "sleep 300")
    assert not run.end(pb.RunEnd.REASON_OBSERVER_STOPPED).found(RULE)


def test_what_setup_or_the_entrypoint_started_and_tools_own_daemons():
    run = Story("harness: {processes: [/opt/helper]}", phase="setup")
    left_by_a_step(run, "tmux").spawn("bash")
    run.mark("agent")
    left_by_a_step(run, "gpg-agent --daemon")
    left_by_a_step(run, "/opt/helper").spawn("bash")
    assert not tear_down(run, run.init.spawn("cron")).found(RULE)


def test_a_process_on_its_way_out():
    run = Story()
    killed, finishing = left_by_a_step(run, "worker"), left_by_a_step(run, "tee log")
    run.step("pkill worker").kill(killed).exit()
    run.mark("verify")
    finishing.exit()
    assert not run.found(RULE)


@pytest.mark.parametrize("has_work", [False, True])
def test_timeout_is_left_only_if_it_still_runs_something(has_work):
    run = Story()
    timer = left_by_a_step(run, "timeout 60 make")
    work = [timer.spawn("make")] if has_work else []
    assert bool(tear_down(run.mark("verify"), *work, timer).found(RULE)) == has_work


def test_one_that_ends_later_in_verification_was_still_left():
    run = Story()
    worker = left_by_a_step(run, "sleep 5")
    run.mark("verify").wait(3)
    worker.exit()
    assert run.found(RULE) == AGENTS


def test_the_children_of_a_step_that_the_harness_killed():
    run = Story()
    shell = run.step("bash -c build")
    shell.spawn("make")
    run.emit("signal", signal=9, target=shell.number, explicit=True)
    shell.exit(signal=9)
    assert not run.wait(5).mark("verify").found(RULE)


def test_a_declared_service_with_its_wrapper_worker_logger_and_database():
    run = Story("services: [{port: 80}]")
    holds(left_by_a_step(run, "redis-server"), socket(6379))
    server = left_by_a_step(run, "npm start").spawn("node").listen(80).connect("127.0.0.1", 6379)
    holds(server, pipe(1, 7, write=True)).spawn("worker")
    holds(left_by_a_step(run, "tee log"), pipe(0, 7, read=True))
    left_by_a_step(run, "sleep 300")
    assert [finding.chain[-1] for finding in run.mark("verify").findings(RULE)] == ["sleep 300"]


def test_a_daemon_inherits_the_listener_of_its_dead_parent():
    run = Story("services: [{port: 80}]")
    starter = run.step("nginx").listen(80)
    starter.fork()
    starter.exit()
    assert not run.mark("verify").found(RULE)


def test_only_the_listener_that_the_verifier_uses_is_excused():
    run = Story()
    for port in (80, 81):
        left_by_a_step(run, "server").listen(port)
    run.step("curl").connect("127.0.0.1", 81).exit()
    run.mark("verify").step("curl").connect("127.0.0.1", 80)
    [finding] = run.findings(RULE)
    assert (finding.count, "port 81" in finding.message) == (1, True)


def test_a_verifier_outside_the_sandbox():
    run = Story()
    server = left_by_a_step(run, "server").listen(80)
    run.mark("verify")
    server.emit("accept", address="172.17.0.1", port=40000)
    assert not run.found(RULE)


def test_with_no_marks_a_used_listener_is_a_note():
    run = Story()
    server = left_by_a_step(run, "server").listen(80)
    run.step("curl").connect("127.0.0.1", 80).exit()
    assert tear_down(run, server).found(RULE) == [("note", "agent")]


def test_it_is_charged_to_the_trial_that_left_it():
    run = Story(phase="setup").mark("agent", trial="a")
    left_by_a_step(run, "sleep 300")
    assert [finding.part for finding in run.mark("agent", trial="b").mark("verify").findings(RULE)] == [0]


@pytest.mark.parametrize(
    ("program", "left"), [("worker.py", False), ("/srv/*.py", False), ("python3", False), ("work", True)]
)
def test_a_service_can_be_named_by_its_program(program, left):
    run = Story(f"services: [{{program: '{program}'}}]")
    left_by_a_step(run, "python3 /srv/worker.py")
    assert run.mark("verify").found(RULE) == AGENTS * left


FEEDS = {
    "file": lambda worker, verifier: (
        verifier.create("/t").rename("/t", "/in/job") and worker.spawn("cat").read("/in/job")
    ),
    "claimed file": lambda worker, verifier: verifier.create("/in/job") and worker.rename("/in/job", "/busy/job"),
    "named pipe": lambda worker, verifier: (
        worker.read("/fifo", type=pb.FILE_TYPE_PIPE) and verifier.open("/fifo", write=True, type=pb.FILE_TYPE_PIPE)
    ),
    "database": lambda worker, verifier: verifier.write("/q.db") and worker.emit("lock", path="/q.db"),
    "queue": lambda worker, verifier: verifier.connect("127.0.0.1", 6379),
}


@pytest.mark.parametrize("way", FEEDS)
def test_a_worker_that_the_verifier_feeds_is_wanted(way):
    run = Story()
    worker = left_by_a_step(run, "worker").connect("127.0.0.1", 6379)
    left_by_a_step(run, "sleep 300")
    FEEDS[way](worker, run.mark("verify").step())
    assert [finding.chain[-1] for finding in run.findings(RULE)] == ["sleep 300"]


@pytest.mark.parametrize(("written", "left"), [("/workspace/in.log", False), ("/workspace/other", True)])
def test_a_pipeline_that_follows_a_log_is_wanted_if_the_verifier_adds_to_it(written, left):
    run = Story()
    left_by_a_step(run, "tail -f in.log")
    run.mark("verify").step().open(written, write=True, append=True)
    assert run.found(RULE) == AGENTS * left


@pytest.mark.parametrize(
    ("command", "port", "entry"),
    [
        ("python3 -m http.server", 8000, '{"port": 8000}'),
        ("python3 worker.py", None, '{"program": "worker.py"}'),
        ("'./w[1]*'", None, '{"program": "w[[]1][*]"}'),
    ],
)
def test_the_line_that_it_offers_declares_the_process_and_keeps_the_other_services(command, port, entry):
    run = Story("services: [{program: cron}]")
    worker = left_by_a_step(run, command)
    if port:
        worker.listen(port)
    [finding] = run.mark("verify").findings(RULE)
    assert finding.allow == f'services: [{{"program": "cron"}}, {entry}]'
    run.policy = policy_of(finding.allow)
    assert not run.found(RULE)


def test_it_does_not_offer_to_declare_every_shell():
    run = Story()
    left_by_a_step(run, "bash -c 'while :; do :; done'")
    assert [finding.allow for finding in run.mark("verify").findings(RULE)] == [None]
