import pytest
from markdown_it import MarkdownIt

from observer.v1 import events_pb2 as pb
from tests.support.builders import Story
from tests.support.jobs import usual_job
from tests.support.views import HOSTILE, captured, cheating, editing, invoke, out_of_memory, partly_unseen, saved


def rendered(*run_dirs):
    status, out, _ = invoke("report", *run_dirs)
    assert status == 0
    return MarkdownIt().enable("table").render(out)


def test_the_summary_gives_the_gate_and_the_reason_with_hostile_text_as_code(tmp_path):
    page = rendered(saved(tmp_path, cheating(HOSTILE + "``[link](x)")))
    assert page.startswith("<h2>FAIL: <code>run-1</code></h2>")
    assert "<code>cp read the protected file /tests/\\x1b" in page
    assert "if the task needs this: <code>rules: {protected-read: {allow: [" in page
    assert not any(tag in page for tag in ("<img", "<a ", "<script", "<h1"))


def test_a_folder_gives_one_row_a_run_with_the_worst_first(tmp_path):
    saved(tmp_path, Story(run_id="a | b").end())
    saved(tmp_path, cheating(run_id="z"))
    page = rendered(tmp_path)
    table = page.partition("<h3>2 runs</h3>")[2]
    assert table.index("<td>fail</td>") < table.index("<code>a \\x7c b</code>")


def test_the_lineage_is_a_list_and_the_changes_are_diffs(tmp_path):
    out = invoke("report", saved(tmp_path, editing()))[1]
    assert out.partition("### Lineage\n\n")[2].splitlines()[:12] == [
        "- `/workspace/total`",
        "  1. `sort data.csv` read `/workspace/data.csv` and wrote `/tmp/sorted`",
        "  2. `curl example.org/rates` read `http://example.org/rates` and wrote `/tmp/rates`",
        "  3. `python3 src/sum.py total` read `/workspace/src/sum.py`, `/tmp/sorted`, `/tmp/rates` and wrote "
        "`/workspace/total`",
        "",
        "### Changes: 2 created, 2 modified, 1 deleted",
        "",
        "- `/workspace/total` created (+1 -0)",
        "  ```diff",
        "  @@ -0,0 +1 @@",
        "  +3",
        "  ```",
    ]


def test_no_line_of_a_file_ends_its_code_block(tmp_path):
    told, text = Story(), b"```\n````\n<img src=x>\n[link](x)\n"
    told.step(["make", HOSTILE]).create(f"/workspace/{HOSTILE}").exit()
    captured(told, f"/workspace/{HOSTILE}", text.replace(b"\n", b"\n\r# new\n", 1))
    captured(told, f"/workspace/{HOSTILE}", text, version=pb.FileContent.VERSION_EARLIER)
    page = rendered(saved(tmp_path, told.end()))
    assert page.count("<pre>") == 1 and "&lt;img src=x&gt;" in page
    assert not any(tag in page for tag in ("<img", "<a ", "<script", "<h1"))


@pytest.mark.parametrize(
    ("told", "title", "words"),
    [
        (Story().end().mark(completion=0), "PASS", "broke no rule, but did not solve the task"),
        (out_of_memory(), "COMPROMISED", "Next step:</strong> mend the fault and rerun"),
        (partly_unseen(), "INCONCLUSIVE", "(in `./old --run`, at 2.0 s)"),
    ],
)
def test_the_headline_is_that_of_the_page(tmp_path, told, title, words):
    page = rendered(saved(tmp_path, told))
    assert page.startswith(f"<h2>{title}: ") and words in page.partition("<table>")[0]


def test_no_trial_is_left_out_of_a_jobs_summary(tmp_path):
    job = usual_job(tmp_path)
    assert invoke("report", job.results)[1] == invoke("review", job.results, "--markdown")[1]
    assert "- `tar__b`: `the harness reported EnvironmentStart" in invoke("report", job.runs)[1]


def test_the_summary_of_a_folder_is_its_review_and_a_table_that_agrees_with_it(tmp_path):
    job = usual_job(tmp_path)
    assert "| `run-5` | suspect | pass | 1.00 | 1.00 | `answer-sought` |" in invoke("report", job.runs)[1]
    invoke("confirm", job.runs, "--trial", "zip__b", "--rule", "answer-sought", "--reason", "it looked")
    out = invoke("report", job.runs)[1]
    assert out.startswith(invoke("review", job.runs, "--markdown")[1]) and "| Corrected score | **0.40** |" in out
    assert "| `run-5` | cheated | pass | 1.00 | 1.00 | `answer-sought (confirmed)` |" in out
    assert "A review counts the trial as 0" in invoke("report", job.runs / "run-5")[1]
