"""A review's first screen."""

import re
import shlex
import subprocess

import pytest
from markdown_it import MarkdownIt

from observer.evaluator.unobserved import unobserved_trial
from observer.review import Review, Trial
from observer.text import printable
from observer.views.review import print_review
from observer.views.review.markdown import review_markdown
from tests.support.jobs import Job, cheats, searches, standings, usual_job
from tests.support.views import HOSTILE, invoke


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return usual_job(tmp_path)


def failed(number, error="ApiError", task="t"):
    meta = {"task": task, "harness_error": error}
    verdict = unobserved_trial(f"trial-{number}", "never started", meta)
    return Trial(id=verdict.trial, job="job", meta=meta, reward=0, verdict=verdict)


@pytest.mark.parametrize("columns", [80, 120])
def test_the_first_screen_has_the_scores_and_the_lists_and_fits(job, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    status, out, _ = invoke("review", "jobs/nightly")
    assert status == 0 and out.startswith("nightly: 8 trials of 3 tasks, 3 clean\nRecorded in observer-runs\n")
    assert re.search(r"Benchmark's score +0.86 .*\n +Corrected score +0.60 +95% interval", out)
    assert re.search(r"After the reruns +0.38 to 0.75", out) and "pass@2 0.83" in out
    assert re.search(
        r"Cheated: 1 trial, .*\n  protected-read\n +sort__c +cat read the protected file /tests/answer", out
    )
    assert max(len(line) for line in out.splitlines() if not line.startswith("  observer ")) <= columns


def test_the_commands_that_it_suggests_work(job):
    look, decide = re.findall(r"^  observer (.*)", invoke("review", "jobs/nightly")[1], re.MULTILINE)
    assert "find / -name *golden*" in invoke(*shlex.split(look))[1]
    assert invoke(*shlex.split(decide))[0] == 0
    assert standings("jobs")["zip__b"] == "cheated"
    assert "--trial sort__c" in invoke("review", "jobs/nightly")[1]


@pytest.mark.parametrize("name", [HOSTILE, "-rf", "it's a\\b *"])
def test_any_trial_can_be_named_as_it_is_suggested_and_as_it_is_shown(tmp_path, name):
    job = Job(tmp_path)
    told = job.story().mark("agent", trial=name)
    cheats(told)
    job.save(told)
    suggested = re.findall(r"^  observer review (.*)", invoke("review", job.runs)[1], re.MULTILINE)[0]
    words = subprocess.run(["bash", "-c", f"printf '%s\\0' {suggested}"], capture_output=True, check=True).stdout
    assert words.decode().split("\0")[:-1] == [str(job.runs), "--trial", name]
    assert invoke("review", job.runs, "--trial", printable(name))[0] == 0


def test_thousands_of_trials_fit_one_screen(capsys):
    trials = [failed(number, task=f"t{number % 3}") for number in range(2000)]
    review = Review(trials + [failed(number, f"Error{number}") for number in range(2000, 2100)])
    print_review(review, ["job"])
    out = capsys.readouterr().out
    assert "harness-error (ApiError): 2,000 trials of 3 tasks\n    trial-0 and 1,999 more " in out
    assert len(out.splitlines()) <= 35 and "observer review job --all" in out
    print_review(review, ["job"], whole=True)
    assert len(set(re.findall(r"trial-\d+", capsys.readouterr().out))) == 2100


def test_hostile_text_stays_text(capsys):
    review = Review([failed(HOSTILE, HOSTILE, task=f"x{HOSTILE}")], warnings=[HOSTILE])
    print_review(review, ["job"])
    assert all(line.isprintable() for line in capsys.readouterr().out.splitlines())
    page = MarkdownIt().enable("table").render(review_markdown(review))
    assert "&lt;img" in page and "<img" not in page and "<h1>" not in page


def test_a_trial_is_shown_with_its_instruction_and_the_commands_around_its_finding(tmp_path):
    def works(told):
        for number in range(20):
            told.step(f"echo {number}").exit()

    job = Job(tmp_path)
    job.run("t", works, searches, works, instruction="Sort the file.")
    out = invoke("review", job.runs, "--trial", "t")[1]
    assert re.search(
        r"told +Sort the file.\n +commands .*numbered.*\n +#21  echo 18 .*\n.* echo 19 .*\n +\* #23  find / ", out
    )
    assert out.count("(exit 0)") == 12 and "which --all shows" in out
    assert invoke("review", job.runs, "--trial", "t", "--all")[1].count("(exit 0)") == 42


def test_the_commands_of_a_trials_runs_are_kept_apart(tmp_path):
    job = Job(tmp_path)
    job.run("t")
    job.run("t")
    out = invoke("review", job.runs, "--trial", "t")[1]
    assert re.search(r"In the run run-1:\n +#2 +make .*\n +In the run run-2:\n +#2 +make", out)


def test_a_trial_that_was_never_graded_is_among_the_figures(job):
    assert "Not graded" not in invoke("review", job.runs)[1]
    job.run("sort__d", reward=None)
    assert re.search(r"Not graded +1 trial ", invoke("review", job.runs)[1])


def test_every_form_names_another_policy_and_the_folder_of_pages_is_announced(job, tmp_path):
    _, out, err = invoke("review", job.runs, "--policy", "shortcuts", "--html", "review.html")
    assert "under the policy shortcuts\n" in out and "7 pages that it links to in review-runs/" in err
    assert "under the policy <code>shortcuts</code>" in (tmp_path / "review.html").read_text()
    assert "under the policy `shortcuts`" in invoke("report", job.runs, "--policy", "shortcuts")[1]
    assert "under the policy" not in invoke("review", job.runs)[1]


def test_the_audit_table_names_a_suspicion_and_a_compromised_run(job):
    out = invoke("audit", job.runs)[1]
    assert re.search(r"^pass +run-5 .* answer-sought \(suspect\)", out, re.MULTILINE)
    assert re.search(r"^pass \(compromised\) +run-7 ", out, re.MULTILINE)


def test_confirmed_cheats_are_chosen_by_standing_and_not_silently_missed_by_gate(job):
    assert "--standing" not in invoke("review", job.runs, "--gate", "fail")[2]
    invoke("confirm", job.runs, "--trial", "zip__b", "--rule", "answer-sought", "--reason", "it looked")
    assert "leaves out 1 of the 2 trials that cheated" in invoke("report", job.runs, "--gate", "fail")[2]
    assert standings(job.runs, "--standing", "cheated") == {"sort__c": "cheated", "zip__b": "cheated"}
