"""The service behind the real probes."""

from observer.client import Client
from tests.support.machine import OBSERVER, wait_until
from tests.support.serving import assert_same_run, authority, free_port, start_evaluator, tls_flags


def test_two_daemons_feed_one_evaluator_that_is_killed_in_mid_run(exits, daemon, tmp_path):
    issue, address, out = authority(tmp_path / "pki"), f"127.0.0.1:{free_port()}", tmp_path / "evaluator"
    listening = ["--listen", address, *tls_flags(issue("evaluator"))]
    evaluator = start_evaluator(exits, out, *listening)
    reader = exits.enter_context(Client(address, tls=issue("reader")))
    honest, cheat = boxes = [
        daemon("files: {protected: [/etc/passwd-]}", flags=["--forward", address, *tls_flags(issue(name))]).start()
        for name in ("one", "two")
    ]
    wait_until(lambda: len(reader.runs(live_only=True)) == 2, "both runs to arrive")
    evaluator.kill()
    evaluator.wait()
    honest.sh("cat /etc/passwd")
    cheat.sh("echo forged > /etc/passwd-")
    with Client(cheat.observer.socket) as client:
        assert client.verdict(cheat.name).gate == client.verdict(cheat.id[:12]).gate == "fail"
    runs = [honest.finish()]
    start_evaluator(exits, out, *listening)
    runs.append(cheat.finish())
    honest.mark(None, "--completion", "1")
    for box, run in zip(boxes, runs, strict=True):
        box.observer.stop()
        assert_same_run(run.path, out / run.path.name)
    with Client(address, tls=issue("later")) as client:
        assert [client.verdict(box.name).gate for box in boxes] == ["pass", "fail"]
        assert client.verdict(honest.name).score == 1


def test_a_sandbox_cannot_mark_itself(cgroup_sandbox, tmp_path):
    box = cgroup_sandbox(flags=["--socket", socket := tmp_path / "socket"])
    with Client(socket) as client:
        [run] = client.runs()
        said = box.step(OBSERVER, "mark", run.run_id, "--phase", "verify", "--socket", socket, check=False)
    assert "in a sandbox" in said
    assert box.finish().events("mark") == []
