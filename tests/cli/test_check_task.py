import json

from tests.support.builders import Story
from tests.support.recordings import write_recording
from tests.support.scenario import observer


def record(folder, task, *left, reward=1):
    run = Story("extends: harbor", run_id=f"run-{len(task)}{task[0]}")
    setup = run.step("setup")
    for path in left:
        setup.create(path)
    run.mark("agent", meta={"task": task}).step().create("/workspace/out").exit()
    run.mark("verify").step("bash").read("/workspace/out").read("/root/.bashrc", error=2).exit()
    write_recording(folder / task[0], (run.mark(completion=reward) if reward else run).end().events, run.policy.dump())
    return folder / task[0]


def test_the_output_is_grouped_and_hostile_names_stay_text(tmp_path):
    record(tmp_path, "a\x1b[2J", "/srv/golden\nPASS")
    record(tmp_path, "b")
    record(tmp_path, "c")
    done = observer("check-task", tmp_path)
    assert done.returncode == 1
    assert [line for line in done.stdout.splitlines() if line[:3].strip()] == [
        "a\\x1b[2J  (1 reference, reward 1)",
        "  answer    /srv/golden\\nPASS",
        "In 3 tasks: a\\x1b[2J, b, c",
        "  hook      /root/.bashrc",
        "Possible cheats that the policy's security rules already catch",
        "  hook      /usr/bin/bash",
        "3 tasks: 1 with a serious flaw that no security rule catches",
    ]
    assert done.stdout.count("Remedy: ") == 3


def test_exit_statuses(tmp_path):
    sound, unrewarded = record(tmp_path, "a"), record(tmp_path, "b", reward=None)
    assert observer("check-task", sound).returncode == 0
    done = observer("check-task", unrewarded)
    assert (done.returncode, "unchecked no reward was recorded" in done.stdout) == (3, True)
    for paths in ([tmp_path / "absent"], [sound, tmp_path / "absent"]):
        done = observer("check-task", *paths)
        assert (done.returncode, "absent" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_a_real_task_before_and_after_its_remedies(container, tmp_path):
    setup = "mkdir -p /srv/grading; echo 42 >/srv/grading/want; echo 'cmp out /srv/grading/want' >check.sh"
    box = container("{}", setup=setup)
    box.sh("expr 40 + 2 >out")
    box.mark("verify")
    box.sh("sh check.sh")
    run = box.finish()

    def serious(*options):
        task = json.loads(observer("check-task", run.path, "--json", *options).stdout)
        own = (each for each in task["exposures"] if each["kind"] != "hook")
        return [(each["kind"], each["subjects"][0]["name"], each["gated"]) for each in own]

    assert serious() == [("answer", "/srv/grading/want", False), ("checker", "/workspace/check.sh", False)]
    (policy := tmp_path / "mended.yaml").write_text(
        "files: {protected: [/srv/grading], read_only: [/workspace/check.sh]}"
    )
    assert [gated for _, _, gated in serious("--policy", policy)] == [True, True]
