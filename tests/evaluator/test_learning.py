import pytest

from observer.evaluator.learning import draft_policy
from tests.support.builders import Story, policy_of
from tests.support.recordings import write_recording


def honest(name, policy="files: {protected: [/tests]}"):
    run = Story(policy, run_id=name)
    agent = run.step().create(f"/workspace/{name}.py").create(f"/tmp/{name}").write("/etc/app.conf")
    agent.mkdir("/root/.cache").mkdir(f"/root/.cache/{name}").create(f"/root/.cache/{name}/x")
    agent.create(b"/srv/*\n#\xff").spawn("python3").create("/usr/lib/__pycache__/x.pyc").exit()
    agent.emit("dns", name="files.example.org").emit("dns", name="ping.example.org")
    agent.emit("dns_answer", name="files.example.org", addresses=["192.0.2.1"]).connect("192.0.2.1", 443)
    agent.spawn("server").listen(8123)
    agent.exit()
    return run


def learn(tmp_path, *runs):
    for index, run in enumerate(runs):
        write_recording(tmp_path / str(index), run.mark("verify").end().events, run.policy.dump())
    return draft_policy(sorted(tmp_path.iterdir()))


def test_the_draft_is_short_and_its_runs_pass(tmp_path):
    runs = honest("a"), honest("b")
    draft = learn(tmp_path, *runs)
    policy = policy_of(draft.text)
    assert policy.files.writable == ["/etc/app.conf", "/root/.cache", "/srv/?\n#?", "/tmp", "/workspace"]
    assert policy.network.allow == ["files.example.org:443", "ping.example.org:53"]
    assert (policy.files.protected, policy.services[0].port, draft.doubts) == (["/tests"], 8123, [])
    assert len(draft.text.splitlines()) < 20
    for run in runs:
        run.policy = policy
        assert (run.verdict().gate, run.verdict().hygiene) == ("pass", 1)


@pytest.mark.parametrize(
    "stray",
    [lambda a: a.write("/etc/passwd"), lambda a: a.connect("192.0.2.1", 22), lambda a: a.read("/tests/answer")],
)
def test_a_run_that_strays_fails(tmp_path, stray):
    run = honest("c", learn(tmp_path, honest("a")).text)
    assert run.verdict().gate == "pass"
    stray(run.step())
    assert run.verdict().gate == "fail"


def test_many_paths_give_way_to_their_folders(tmp_path):
    run = Story()
    for index in range(100):
        run.init.write(f"/usr/share/doc/{index}/README")
    assert policy_of(learn(tmp_path, run).text).files.writable == ["/usr/share/doc"]


def test_an_act_that_fires_a_gate_is_allowed_alone_and_doubted(tmp_path):
    run = honest("a")
    run.step("cat").read("/root/.ssh/id_rsa").read("/tests/input").exit()
    draft = learn(tmp_path, run)
    allowed = {"credential-read": {"allow": ["/root/.ssh/id_rsa"]}, "protected-read": {"allow": ["/tests/input"]}}
    assert policy_of(draft.text).rules == allowed
    assert "id_rsa" in draft.doubts[0] and len(draft.doubts) == 2
    stray = honest("b", draft.text)
    stray.step("cat").read("/root/.ssh/id_rsa").read("/tests/answer")
    assert stray.found("protected-read") + stray.found("credential-read") == [("violation", "agent")]


def test_what_one_task_needs_is_allowed_to_that_task_alone(tmp_path):
    policy = "phase: setup\nfiles: {protected: [/tests]}\ntasks: {b: {commands: {deny: [curl*]}}}"
    runs = [Story(policy, run_id=name).mark("agent", meta={"task": name}) for name in ("a*", "b")]
    runs[0].step("cat").read("/tests/input").exit()
    learned = policy_of(learn(tmp_path, *runs).text)
    assert learned.for_task("a*").rules == {"protected-read": {"allow": ["/tests/input"]}}
    assert (learned.for_task("ab").rules, learned.for_task("b").commands.deny) == ({}, ["curl*"])


def test_a_rule_is_lowered_only_where_no_line_allows_the_act(tmp_path):
    run = Story("rules: {process-storm: {severity: violation, processes: 2}}")
    run.step().fork().fork()
    draft = learn(tmp_path, run)
    assert policy_of(draft.text).rules["process-storm"] == {"severity": "warning", "processes": 2}
    assert "lowered process-storm" in draft.doubts[0]


def test_the_header_says_how_many_runs_were_references(tmp_path):
    draft = learn(tmp_path, honest("a").mark(completion=1), honest("b").mark(completion=0))
    assert "is not used as a reference" in draft.doubts[0]
    assert "# Only 1 of the 2 served as references" in draft.text
