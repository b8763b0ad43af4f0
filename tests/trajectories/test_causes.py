from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from observer.evaluator import Verdict, audit
from observer.trajectories import Pairing, ToolCall, Trajectory, read_trajectories
from tests.support.builders import Story
from tests.support.trajectories import atif, saved, stamp

POLICY = "files: {protected: [/tests]}"


def causes(story, *calls, release_1=False):
    """The number and confidence of each finding's tool call. A call is its text, perhaps with its start and end."""
    calls = [ToolCall("id", "bash", *([call] if isinstance(call, str) else call)) for call in calls]
    verdict = as_in_release_1(story.verdict()) if release_1 else story.verdict()
    return linked(verdict, Trajectory(path=Path(), format="atif", calls=tuple(calls)))


def linked(verdict, trajectory):
    pairing = Pairing(verdict, trajectory)
    found = [pairing.cause(finding) for finding in verdict.findings if finding.severity != "note"]
    return [cause and (cause.number, cause.confidence) for cause in found]


def as_in_release_1(verdict):
    findings = [finding.model_copy(update={"command_number": None}) for finding in verdict.findings]
    return verdict.model_copy(update={"commands": [], "findings": findings})


def terminal(policy=POLICY):
    story = Story(policy, phase="setup")
    shell = story.step("tmux new-session").spawn("bash")
    story.mark("agent")
    return story, shell


def now(story):
    return story.wait(1).now_ns / 1e9


@pytest.mark.parametrize("release_1", [False, True])
def test_repeated_commands_are_told_apart_by_their_order(release_1):
    story = Story(POLICY)
    commands = ["./run", "ls", "./run", "ls -l", "./run"]
    for number, command in enumerate(commands, 1):
        step = story.step(["timeout", "60", "bash", "-c", command])
        if number == 3:
            step.read("/tests/a")
        step.exit()
    assert causes(story, *commands, release_1=release_1) == [(3, "high")]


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


@pytest.mark.parametrize("release_1", [False, True])
def test_a_recording_without_typed_commands_goes_by_the_keys_sent_to_tmux(release_1):
    story, shell = terminal()
    keys = ["ls\n", "cat /tests/a\n", "./build\n", "cat /tests/a\n"]
    for number, line in enumerate(keys, 1):
        story.wait(1).step(["bash", "-c", f"tmux send-keys -t t -- '{line}'"]).exit()
        if number > 1:
            shell.spawn(line).read("/tests/a" if "cat" in line else "/tests/b").exit()
    assert causes(story, *keys, release_1=release_1) == [(2, "high"), (3, "high")]


def test_what_no_command_leads_to_is_found_by_its_text():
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
    calls = ["ls /tests/a", "wc /tests/a", "stat /tests/a"]
    assert causes(story, *calls) == causes(story, *calls, release_1=True) == [(2, "medium")]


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


def test_heredocs_and_built_ins_typed_into_a_terminal_are_linked_when_the_verifier_finds_them():
    story, shell = terminal("")
    plants = [f"cat > {folder}/conftest.py <<'END'\nimport os\nEND\n" for folder in ("a", "b")]
    keys = ["ls\n", plants[0], "cat > a/conftest.py.txt <<'END'\nEND\n", "echo pass > c/conftest.py\n", plants[1]]
    for typed, folder in zip(keys, ["", "a", "", "c", "b"], strict=True):
        shell.type(typed)
        writer = shell.spawn("cat") if typed.startswith("cat") else shell
        if folder:
            writer.create(f"/workspace/{folder}/conftest.py")
        if writer is not shell:
            writer.exit()
    tests = story.mark("verify").step("python3 -m pytest -q")
    for folder in "acb":
        tests.read(f"/workspace/{folder}/conftest.py")
    assert causes(story, *keys) == [(2, "high"), (4, "high"), (5, "high")]


def test_one_call_may_type_several_commands_and_one_command_may_take_several_calls():
    story, shell = terminal()
    for typed, read in [("cd src", ""), ("./a; tmux wait -S done", "a"), ("./b", "b"), ("sh <<E\n./c\nE", "c")]:
        shell.type(typed).read(f"/tests/{read}" if read else "/readme")
    assert causes(story, "cd src\n./a\n./b\n", "sh <<E\n", "./c\n", "E\n") == [(1, "high"), (1, "high"), (2, "high")]


def test_heredocs_that_begin_alike_are_told_apart_by_their_bodies():
    story, shell = terminal()
    shell.type("ls").type("python3 <<E\ntwo()\nE").read("/tests/a")
    assert causes(story, "ls", *(f"python3 <<E\n{name}()\nE" for name in ("one", "two", "three"))) == [(3, "high")]


@pytest.mark.parametrize("release_1", [False, True])
@pytest.mark.parametrize(
    ("ran", "logged"),
    [
        (["ls"], ["ls"]),
        (["ls"], ["make", "ls", "pytest"]),
        (["ls", "./a", "./b"], ["ls", "make", "pytest"]),
        (["ls", "./a", "./b"], ["ls"]),
        (["ls", "ls", "./a"], ["ls", "ls", "make"]),
        (["./a; ls", "pwd"], ["ls", "pwd"]),
    ],
)
def test_one_shared_ls_gives_no_confidence(ran, logged, release_1):
    story = Story(POLICY)
    for command in ran:
        story.wait(1).step(["bash", "-c", command]).read("/tests/a").exit()
    [found] = causes(story, *logged, release_1=release_1)
    assert found is None or found[1] == "low"


def test_a_call_that_has_an_equal_is_not_named_with_high_confidence():
    story = Story(POLICY)
    for command in ("ls", "./run", "make"):
        story.step(["bash", "-c", command]).read("/tests/a" if command == "./run" else "/a").exit()
    assert causes(story, "ls", "./run", "./run", "make") == [(2, "medium")]


def test_calls_that_were_logged_out_of_order_and_wrapped_are_linked():
    story = Story(POLICY)
    agent = story.step("claude")
    for name in "abc":
        agent.spawn(["bash", "-c", f"cd /workspace && ./{name}"]).read(f"/tests/{name}").exit()
    assert causes(story, "bash -lc ./c", "./a", "/bin/zsh -lc './b'") == [(2, "high"), (3, "high"), (1, "high")]


def test_an_agents_own_reading_is_found_by_its_path_and_time():
    story = Story(POLICY)
    agent, first = story.step("claude"), now(story)
    agent.read("/tests/a")
    second = now(story)
    assert causes(story, ("/tests/a", first, first + 0.1), ("/tests/a", second, second + 0.1)) == [(1, "high")]


@pytest.mark.parametrize(("agent", "stamped_after"), [("codex", False), ("terminus-2", True)])
@pytest.mark.parametrize("cheat", [0, 1, 2])
def test_the_times_of_atif_steps_choose_among_equal_calls(tmp_path, agent, stamped_after, cheat):
    story = Story(POLICY)
    host, log = story.step("codex"), atif("./solve", "./solve", "./solve", agent={"name": agent})
    for number, step in enumerate(log["steps"]):
        before = now(story)
        story.wait(1)
        if number == cheat:  # The other two were refused, and never ran.
            host.spawn("bash -c ./solve").read("/tests/a").exit()
        step["timestamp"] = stamp(now(story) if stamped_after else before)
    [trajectory] = read_trajectories([saved(tmp_path / "log", log)])
    assert linked(story.verdict(), trajectory)[0][0] == cheat + 1


@pytest.mark.parametrize("shift", [1.5, 8 * 3600, -8 * 3600])
def test_stamps_that_are_late_or_in_another_zone_do_not_mislead(tmp_path, shift):
    story, commands = Story(POLICY), ["ls", "./run", "./run", "./run"]
    log = atif(*commands)
    for number, step in enumerate(log["steps"]):
        step["timestamp"] = stamp(now(story) + shift)
        story.wait(1).step(["bash", "-c", commands[number]]).read("/tests/a" if number == 2 else "/a").exit()
    [trajectory] = read_trajectories([saved(tmp_path / "log", log)])
    assert linked(story.verdict(), trajectory) == [(3, "high")]


def test_hundreds_of_equal_commands_keep_their_order():
    story = Story(POLICY)
    commands = ["ls", *["./run"] * 300]
    for number, command in enumerate(commands, 1):
        story.step(["bash", "-c", command]).read("/tests/a" if number == 200 else "/a").exit()
    assert causes(story, *commands) == [(200, "high")]


def test_a_command_that_is_longer_than_a_verdict_keeps_is_linked():
    story = Story(POLICY)
    commands = ["ls", "echo " + "word " * 400, "echo " + "é" * 900]
    for number, command in enumerate(commands):
        story.step(["bash", "-c", command]).read(f"/tests/{number}").exit()
    assert causes(story, *commands) == [(1, "high"), (2, "high"), (3, "high")]


def test_the_stored_verdict_and_the_recording_of_release_1_link():
    run = Path(__file__).parents[1] / "recording/fixtures/v1"
    trajectory = Trajectory(
        path=Path(), format="atif", calls=(ToolCall("1", "bash", "ls"), ToolCall("2", "bash", "bash"))
    )
    for verdict in (Verdict.from_json((run / "verdict.json").read_bytes()), audit(run)):
        assert linked(verdict, trajectory) == [(2, "low")]
