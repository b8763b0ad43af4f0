import os

from observer.trajectories import pair, read_trajectories
from tests.support.builders import Story
from tests.support.trajectories import atif, claude_code, mini, saved, swe_agent


def attempt(run_id, *commands, at=0, **start):
    """A run's verdict, and its commands as mini-swe-agent would log them."""
    story, actions = Story(run_id=run_id, at=at, **start), []
    for command in commands:
        story.wait(1).step(["bash", "-lc", command]).exit()
        actions.append((command, story.now_ns / 1e9 + 0.01))
    return story.end().verdict(), actions


def paired(folder, runs, logs):
    files = [saved(folder / name, log) for name, log in logs.items()]
    return {
        run: str(each.trajectory.path.relative_to(folder)) for run, each in pair(runs, read_trajectories(files)).items()
    }


def test_the_same_commands_are_told_apart_by_their_times(tmp_path):
    attempts = {name: attempt(name, "ls", "make", at=at) for name, at in {"a": 0.4, "b": 0, "c": 0.2, "d": 0.6}.items()}
    logs = {name: mini(*actions) for name, (_, actions) in reversed(attempts.items())}
    assert paired(tmp_path, [run for run, _ in attempts.values()], logs) == {name: name for name in attempts}


def test_a_trajectory_of_another_time_image_or_work_fits_no_run(tmp_path):
    run, actions = attempt("run", "ls", "make", image="one")
    logs = {
        "later": mini(*attempt("x", "ls", "make", at=30)[1]),
        "image": mini(*actions, image="two"),
        "work": mini(*attempt("x", "ls", "pwd")[1]),
    }
    assert paired(tmp_path, [run], logs) == {}
    assert paired(tmp_path, [run], logs | {"own": mini(*actions, image="one")}) == {"run": "own"}


def test_a_trial_is_found_by_name_in_its_last_attempt_with_all_its_files(tmp_path):
    trials = ["t__1", "t__1.retry1", "t__2"]
    runs = [attempt(trial, at=at, trial=trial)[0] for at, trial in enumerate(trials)]
    files = [saved(tmp_path / f"t__1/steps/{step}/agent/trajectory.json", atif(step)) for step in ("b", "a")]
    os.utime(files[0], (1, 1))
    [(run_id, pairing)] = pair(runs, read_trajectories([tmp_path])).items()
    assert (run_id, [call.text for call in pairing.trajectory.calls]) == ("t__1.retry1", ["b", "a"])
    assert pairing.trajectory.usage.input_tokens == 14


def test_one_run_takes_one_file_with_no_times_unless_that_is_of_another_trial(tmp_path):
    assert paired(tmp_path, [attempt("run")[0]], {"log": atif("ls")}) == {"run": "log"}
    assert paired(tmp_path, [attempt("run", trial="t__1")[0]], {"t__2/agent/log": atif("ls")}) == {}


def test_sessions_are_told_apart_by_their_times_and_joined_with_their_subagents(tmp_path):
    runs, logs = [], {"empty": claude_code()}
    for name, at in {"a": 0, "b": 0.5}.items():
        run, actions = attempt(name, "ls", "make", "pwd", at=at)
        first, second, third = ((command, end - 0.1, end) for command, end in actions)
        runs.append(run)
        logs = {
            f"agent-{name}": claude_code(second, session=name),
            name: claude_code(first, third, session=name),
        } | logs
    assert paired(tmp_path, runs, logs) == {"a": "a", "b": "b"}
    calls = pair(runs, read_trajectories(tmp_path.iterdir()))["a"].trajectory.calls
    assert [call.text for call in calls] == ["ls", "make", "pwd"]


def test_a_log_without_times_is_paired_by_most_of_its_commands_and_not_by_one_ls(tmp_path):
    runs = [attempt("a", "ls", "./a")[0], attempt("b", "ls", "./b")[0], attempt("c", "ls")[0]]
    logs = {"one": swe_agent("ls", "open x", "edit y", "goto 3", "./b"), "two": swe_agent("ls", "./d", "./e")}
    assert paired(tmp_path, runs, logs) == {"b": "one"}


def test_a_short_run_does_not_take_the_trajectory_of_a_longer_one_that_began_alike(tmp_path):
    _, actions = attempt("x", "ls", "pwd", "./a", "./b", "./c")
    assert paired(tmp_path, [attempt("run", "ls", "pwd")[0]], {"longer": mini(*actions)}) == {}
