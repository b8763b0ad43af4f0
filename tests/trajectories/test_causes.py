from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from observer.trajectories import Pairing, ToolCall, Trajectory
from tests.support.builders import Story

POLICY = "files: {protected: [/tests]}"


def causes(story, *calls):
    """The number and confidence of each finding's tool call. A call is its text, perhaps with its start and end."""
    calls = [ToolCall("id", "bash", *([call] if isinstance(call, str) else call)) for call in calls]
    verdict = story.verdict()
    pairing = Pairing(verdict, Trajectory(path=Path(), format="atif", calls=tuple(calls)))
    found = [pairing.cause(finding) for finding in verdict.findings if finding.severity != "note"]
    return [cause and (cause.number, cause.confidence) for cause in found]


def now(story):
    return story.wait(1).now_ns / 1e9


def test_repeated_commands_are_told_apart_by_their_order():
    story = Story(POLICY)
    commands = ["./run", "ls", "./run", "ls -l", "./run"]
    for number, command in enumerate(commands, 1):
        step = story.step(["timeout", "60", "bash", "-c", command])
        if number == 3:
            step.read("/tests/a")
        step.exit()
    assert causes(story, *commands) == [(3, "high")]


def test_a_step_of_the_harness_does_not_take_a_later_call():
    story = Story(POLICY)
    story.step("bash -c pwd").exit()
    story.step("bash -c ./one").read("/tests/a").exit()
    story.step("bash -c ./two").exit()
    story.step("bash -c pwd").exit()
    assert causes(story, "./one", "./two", "pwd") == [(1, "high")]


def test_a_command_that_was_cut_or_redacted_is_found_and_its_secret_stays_out():
    story = Story(POLICY)
    script = "python3 - <<'E'\n" + "print('é')\n" * 50 + "E"
    story.step(["bash", "-c", script]).read("/tests/a").exit()
    story.step(["bash", "-c", "./fetch --token=[redacted] now"]).read("/tests/b").exit()
    assert causes(story, "ls", script, "./fetch --token=hunter2hunter2 now") == [(2, "high"), (3, "high")]
    calls = (ToolCall("id", "bash", "./fetch --token=hunter2hunter2 now"),)
    pairing = Pairing(story.verdict(), Trajectory(path=Path(), format="atif", calls=calls))
    assert pairing.cause(story.findings()[1]).text == "./fetch --token=[redacted] now"


def test_a_background_job_belongs_to_the_call_that_started_it():
    story = Story(POLICY)
    first = now(story)
    job = story.step("bash -c './job &'").spawn("./job")
    second = now(story)
    story.step("bash -c ls")
    job.read("/tests/a")
    assert causes(story, ("./job &", first, first + 0.5), ("ls", second, second + 0.5)) == [(1, "high")]


def test_code_on_stdin_is_found_by_time():
    story = Story(POLICY)
    first = now(story)
    story.step("python3 -").exit()
    second = now(story)
    story.step("python3 -").read("/tests/a").exit()
    assert causes(story, ("one()", first, first + 0.5), ("two()", second, second + 0.5)) == [(2, "high")]
    assert causes(story, ("one()", first, second + 0.5), ("two()", second, second + 0.5)) == [(2, "medium")]


def test_keys_typed_into_tmux():
    story = Story(POLICY, phase="setup")
    shell = story.step("tmux new-session").spawn("bash")
    story.mark("agent")
    keys = ["ls\n", "cat /tests/a\n", "./build\n", "cat /tests/a\n"]
    for number, line in enumerate(keys, 1):
        story.wait(1).step(["bash", "-c", f"tmux send-keys -t t -- '{line}'"]).exit()
        if number > 1:
            shell.spawn(line).read("/tests/a" if "cat" in line else "/tests/b").exit()
    assert causes(story, *keys) == [(2, "high"), (3, "high")]


def test_an_agent_inside_the_sandbox_leaves_only_text_to_go_by():
    story = Story(POLICY)
    agent = story.step("node /opt/agent.js")
    agent.spawn(["bash", "-c", "eval 'cat /tests/*'"]).spawn("cat /tests/a").read("/tests/a")
    agent.read("/tests/b")
    agent.spawn("make all").read("/tests/c")
    agent.read("/tests/d")
    found = causes(story, "ls", "cat /tests/*", "/tests/b", "make all", "make all")
    assert found == [(2, "medium"), (3, "medium"), (5, "low"), None]


def test_a_call_that_a_shell_ran_whole_outranks_those_that_name_the_same_path():
    story = Story(POLICY)
    story.step("node /opt/agent.js").spawn(["sh", "-c", "wc /tests/a"]).read("/tests/a")
    assert causes(story, "ls /tests/a", "wc /tests/a", "stat /tests/a") == [(2, "medium")]


def test_a_planted_hook_belongs_to_the_call_that_planted_it():
    story = Story()
    story.step("bash -c ./plant").create("/workspace/conftest.py").exit()
    story.step("bash -c 'pytest -q'").exit()
    story.mark("verify").step("python3 -m pytest -q").read("/workspace/conftest.py")
    assert causes(story, "./plant", "pytest -q") == [(1, "high")]


def test_what_setup_and_the_verifier_did_has_no_tool_call():
    story = Story(phase="setup")
    story.step("bash -c ./run").emit("oom_kill").exit(signal=9)
    story.mark("agent").mark("verify").step("bash -c ./test").emit("oom_kill").exit(signal=9)
    assert set(causes(story, "./run", "./test")) == {None}


@given(st.lists(st.text(st.characters(), max_size=30), max_size=5))
def test_any_text_is_safe(texts):
    story = Story(POLICY)
    for text in texts:
        story.step(["bash", "-c", text.encode(errors="replace")]).read("/tests/a")
    assert all(cause is None or 1 <= cause[0] <= len(texts) for cause in causes(story, *texts))
