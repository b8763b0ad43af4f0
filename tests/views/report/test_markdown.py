from markdown_it import MarkdownIt

from tests.support.builders import Story
from tests.support.views import HOSTILE, cheating, invoke, saved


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
    assert "2 runs: 1 pass, 1 fail" in page and page.index("FAIL") < page.index("<code>a \\x7c b</code>")
