"""How long the review of a large job takes."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench import tracers, work
from bench.figures import estimate, row
from observer.evaluator import Verdict, judge_trials
from observer.evaluator.trials import in_trial
from observer.recording import EVENTS_FILE, POLICY_FILE, SUMMARY_FILE, VERDICT_FILE

_TRIALS = 5000


def multiply(source: Path, target: Path, count: int) -> None:
    """Writes a Harbor job and its folder of runs, in which each trial has the recording and the verdict of one run."""
    verdict = Verdict.from_json((source / VERDICT_FILE).read_bytes())
    summary = json.loads((source / SUMMARY_FILE).read_text())
    summary["run"]["trials"] = ["TRIAL"]
    verdict = in_trial(verdict, "TRIAL", meta={"task": "TASK"})
    trial = judge_trials([verdict])[0].to_json()
    texts = {
        f"observer-runs/{source.name}/{VERDICT_FILE}": verdict.to_json(),
        f"observer-runs/{source.name}/{SUMMARY_FILE}": summary,
        f"observer-runs/trials/TRIAL/{VERDICT_FILE}": trial,
        "job/TRIAL/observer.json": trial,
        "job/TRIAL/result.json": {"trial_name": "TRIAL", "task_name": "TASK", "verifier_result": {"rewards": {"r": 1}}},
    }
    templates = {path: json.dumps(content, indent=2) for path, content in texts.items()}
    for name in (EVENTS_FILE, POLICY_FILE):
        shutil.copy(source / name, target)
    for number in range(count):
        task, run_id = f"task-{number // 5}", f"{source.name[:-6]}{number:06x}"
        (run_dir := target / "observer-runs" / run_id).mkdir(parents=True)
        for name in (EVENTS_FILE, POLICY_FILE):
            (run_dir / name).hardlink_to(target / name)
        for pair in templates.items():
            path, text = (
                each.replace(source.name, run_id).replace("TRIAL", f"{task}__{number}").replace("TASK", task)
                for each in pair
            )
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            (target / path).write_text(text)


def _review(path: Path) -> tuple[float, float]:
    """Reviews a job. Returns the CPU seconds, start-up included, and the peak memory in megabytes."""
    done = subprocess.run(["time", "-f", "%U %S %M", tracers.OBSERVER, "review", path], capture_output=True, check=True)
    assert f"{_TRIALS:,} clean".encode() in done.stdout
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return user + system, kilobytes / 1024


def measure(folder: Path, rounds: int) -> Iterator[str]:
    with tracers.observer(folder) as stage:
        stage.run(work.AGENT)
    (target := folder / "reviewed").mkdir()
    multiply(stage.run_folder, target, _TRIALS)
    for title, name in (("a Harbor job", "job"), ("a folder of runs", "observer-runs")):
        seconds, memory = zip(*(_review(target / name) for _ in range(min(rounds, 6))), strict=True)
        yield row(f"Review of {title} with {_TRIALS:,} trials: CPU time", estimate(seconds), "{:.1f} s", most=10)
        yield row("Its peak memory", estimate(memory), "{:.0f} MB")
    shutil.rmtree(target)
