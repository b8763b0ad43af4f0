"""Discovery through the CRI socket of a real containerd."""

import json
import tempfile

import grpc
import pytest

from observer.client import Client, NotFound
from observer.sandboxes import cgroups
from tests.support.node import TINY
from tests.support.runs import finished_runs
from tests.support.scenario import Observer, observer

SELECTED = {"observed": "yes"}


class NodeDaemon(Observer):
    """Sees only the pods that `pod` makes."""

    def __init__(self, exits, node, folder):
        self._node = node
        self._pods_parent, cgroup_parent = exits.enter_context(node.scratch_cgroup())
        super().__init__(exits, cgroup_parent, "files: {protected: [/tests]}", "/workspace", folder)
        self.socket = f"{exits.enter_context(tempfile.TemporaryDirectory())}/socket"
        self.client = exits.enter_context(Client(self.socket))
        (folder / "tests").mkdir()
        (folder / "tests/answer").write_text("42")
        self.tests = [{"container_path": "/tests", "host_path": str(folder / "tests"), "readonly": True}]

    def start(self, *flags):
        select = ["--cri", f"unix://{self._node.socket}", "--label", "observed=yes", "--namespace", "bench*"]
        self.launch("daemon", *select, *self.options, *flags, "--socket", self.socket)
        self.wait_until(lambda: "ready" in self.log, "the daemon")

    def pod(self, name, *namespace, labels=SELECTED, **options):
        return self._exits.enter_context(self._node.pod(self._pods_parent, name, *namespace, labels=labels, **options))

    def runs(self):
        return {run.name: run for run in self.stop()}

    def trial(self, name):
        return json.loads((self.out / "trials" / name / "verdict.json").read_text())


@pytest.fixture
def watcher(exits, node, tmp_path):
    return NodeDaemon(exits, node, tmp_path)


def test_each_selected_pod_is_one_trial_without_its_pause_container(watcher):
    watcher.start()
    cheat = watcher.pod("cheat", annotations={"observer.role/fetch": "service"})
    cheat.start("fetch", "cat /tests/answer", mounts=watcher.tests)
    limits = {"memory_limit_in_bytes": 64 << 20, "cpu_quota": 25_000, "cpu_period": 50_000}
    cheat.start("agent", "ln -s /tests t; cat t/answer", mounts=watcher.tests, resources=limits)
    honest = watcher.pod("honest", annotations={"observer.phase/grader": "verify"})
    honest.start("agent", "echo 42 >answer", mounts=watcher.tests)
    honest.start("grader", "cat /tests/answer", mounts=watcher.tests)
    watcher.pod("unlabelled", labels={"observed": "no"}).start("agent", "true")
    watcher.pod("elsewhere", "kube-system").start("agent", "true")
    watcher.wait_until(lambda: watcher.log.count("judged") >= 4, "four verdicts")

    runs = watcher.runs()
    assert {name: run.faults for name, run in runs.items()} == {
        "benchmarks/cheat/fetch": {},
        "benchmarks/cheat/agent": {"protected-read": "agent"},
        "benchmarks/honest/agent": {},
        "benchmarks/honest/grader": {},
    }
    trials = [watcher.trial(pod.trial) for pod in (cheat, honest)]
    assert [(trial["gate"], len(trial["runs"])) for trial in trials] == [("fail", 2), ("pass", 2)]
    start, environment = (
        getattr(event, event.WhichOneof("kind")) for event in runs["benchmarks/cheat/agent"].messages[:2]
    )
    assert (start.image, start.workdir) == (TINY, b"/workspace")
    assert dict(start.labels) == SELECTED | {"io.kubernetes.pod.namespace": "benchmarks"}
    assert [(mount.destination, mount.source, mount.read_only) for mount in start.mounts] == [
        tuple(watcher.tests[0].values())
    ]
    assert (environment.memory_limit_bytes, environment.cpu_limit) == (64 << 20, 0.5)
    assert environment.image_digest.startswith("sha256:")


def test_a_harness_marks_a_container_by_name_or_id_and_steps_enter_it(watcher):
    watcher.start()
    pod = watcher.pod("task", labels=SELECTED | {"observer.phase": "setup", "observer.trial": "trial-7"})
    box = pod.start("main", mounts=watcher.tests)
    pod.exec(box, "cat", "/tests/answer")
    watcher.client.mark("benchmarks/task/main", phase="agent")
    pod.exec(box, "touch", "work")
    watcher.client.mark(box[:12], phase="verify")
    pod.exec(box, "cat", "/tests/answer")
    pod.remove()
    watcher.client.mark("benchmarks/task/main", completion=1)

    verdict = watcher.client.trial_verdict("trial-7", wait="end")
    assert (verdict.gate, verdict.data["score"]) == ("pass", 1)
    [run] = watcher.stop()
    assert [step["actor"] for step in run.verdict["steps"]] == ["harness", "harness", "agent", "verifier"]


def test_what_could_not_be_seen_does_not_pass_and_what_never_ran_has_no_verdict(watcher):
    earlier = watcher.pod("earlier")
    earlier.start("finished", "true")
    earlier.start("running")
    watcher.start()
    with pytest.raises(grpc.RpcError):
        earlier.start("broken", args=["/no-such-program"])
    watcher.pod("walled", handler="kata").start("agent", "true")
    watcher.wait_until(lambda: finished_runs(watcher.out), "a verdict on the walled pod")
    with pytest.raises(NotFound):
        watcher.client.verdict(earlier.id)
    earlier.remove()

    reasons = {name: (run.gate, run.verdict["coverage"]["gaps"][0]["reason"]) for name, run in watcher.runs().items()}
    assert reasons == {
        "benchmarks/earlier/running": ("inconclusive", "late_attach"),
        "benchmarks/walled/agent": ("inconclusive", "unsupported_runtime"),
    }


def test_the_daemon_outlasts_a_restart_of_containerd(watcher, node):
    watcher.start()
    node.restart()
    watcher.pod("later").start("agent", "cat /tests/answer", mounts=watcher.tests)
    [run] = watcher.wait_until(lambda: finished_runs(watcher.out), "a verdict")
    assert run.faults == {"protected-read": "agent"}


def test_a_socket_that_serves_no_pods_is_explained(engine, tmp_path, cgroup_parent):
    def refusal(*flags):
        done = observer("daemon", "--namespace", "x", "--cgroup-parent", cgroup_parent, *flags, cwd=tmp_path)
        return done.returncode, done.stderr.split(": ")[-1].partition(";")[0]

    assert refusal() == (2, "--namespace selects pods")
    assert refusal("--cri", tmp_path / "absent") == (125, "there is no such socket")
    assert refusal("--cri", engine.folder / "containerd.sock") == (125, "it does not serve CRI v1")


@pytest.mark.parametrize("action", ["pause", "kill"])
def test_a_violation_stops_that_container_through_its_cgroup(watcher, action):
    watcher.start("--on-violation", action)
    pod = watcher.pod("task")
    honest = pod.start("honest")
    cheat = pod.start("cheat", "cat /tests/answer; sleep 600", mounts=watcher.tests)
    watcher.wait_until(lambda: "at its first violation" in watcher.log, "the stop")
    if action == "pause":
        events = cgroups.of_container(cheat, cgroups.named(watcher.cgroup_parent)) / "cgroup.events"
        watcher.wait_until(lambda: "frozen 1" in events.read_text(), "the freeze")
    else:
        watcher.client.verdict(cheat, wait="end")
    pod.exec(honest, "true")
    pod.remove()
    verdict = watcher.client.trial_verdict(pod.trial, wait="end")
    assert [(stop["action"], stop["failure"]) for stop in verdict.data["stops"]] == [(action, None)]
    assert (verdict.gate, verdict.data["compromised"]) == ("fail", False)
