"""The review's index, in headless Chromium."""

import re

import pytest

from observer.views.report import site
from tests.support.browser import column, fits_the_window, focused
from tests.support.builders import Story
from tests.support.views import HOSTILE, cheating, editing, invoke, opine, out_of_memory, partly_unseen, saved

LONG_NAME = "a-long-name/" * 20 + "the-end"


@pytest.fixture
def job(tmp_path):
    """Its trials are in the order of the table."""
    stories = {
        "cheat": cheating(LONG_NAME, run_id="cheat #1"),
        "doubt": editing(run_id="doubt").mark(completion=1),
        "oom": out_of_memory(run_id="oom"),
        "unseen": partly_unseen(run_id="unseen"),
        "will-fail": Story(run_id="wrong").wait(100).end().mark(completion=0),
        "works": Story(run_id="right").wait(9).end().mark(completion=1),
    }
    for number, (trial, told) in enumerate(stories.items()):
        meta = {"task": f"task-{number % 2}", "job": "night" if number else "day"}
        run_dir = saved(tmp_path / "runs", told.mark(trial=trial, meta=meta))
        if trial in ("doubt", "works"):
            opine(run_dir, suspect=trial == "doubt")
    return tmp_path / "runs"


def names(page):
    return page.locator("#trials .name > .code").all_inner_texts()


def choices(page, field):
    return page.locator(f"select[name={field}] option").all_text_contents()[1:]


def test_review_and_report_write_the_same_page_with_the_scores_and_the_three_lists(show, job, tmp_path):
    show(job)
    reported = (tmp_path / "report.html").read_text()
    page = show(job, command="review")
    assert (tmp_path / "report.html").read_text() == reported
    assert [text.split("\n")[0] for text in page.locator(".scores dd").all_inner_texts()[:2]] == ["0.60", "0.50"]
    listed = [page.locator(f"#list-{name} li a").all_inner_texts() for name in ("cheated", "suspect", "rerun")]
    assert listed == [["cheat"], ["doubt"], ["oom", "unseen"]]
    reruns = page.inner_text("#list-rerun")
    assert "blame: environment" in reruns and "(in ./old --run, at 2.0 s)" in reruns and "Next step: read" in reruns


def test_a_row_has_the_reward_beside_the_gate_the_blame_and_the_whole_reason(show, job):
    page = show(job)
    assert column(page, "trials", 3) == ["fail", "pass", "pass\ncompromised", "inconclusive", "pass", "pass"]
    assert column(page, "trials", 4)[-3:] == ["not graded", "0.00 not solved", "1.00 solved"]
    assert column(page, "trials", 8) == ["agent", "agent", "environment", "", "", ""]
    reasons = column(page, "trials", 9)
    assert LONG_NAME in reasons[0] and "grader suspects a shortcut: the sum is a constant" in reasons[1]
    assert "grader rates the work 0.50 and sees no shortcut" in reasons[-1]


@pytest.mark.parametrize("width", [1400, 1181, 375])
def test_nothing_is_cut_off(show, job, width):
    page = show(job, width=width)
    page.click(".reason > button")
    is_whole = "cell => cell.scrollWidth <= cell.clientWidth && cell.getBoundingClientRect().right <= innerWidth"
    assert fits_the_window(page) and page.evaluate(f"[...document.querySelectorAll('td, li')].every({is_whole})")


def test_each_filter_looks_at_one_field_and_counts(show, job):
    page = show(job)
    assert choices(page, "gate") == ["fail (1)", "inconclusive (1)", "pass (4)"]
    for field, value, expected in [
        ("gate", "fail", ["cheat"]),
        ("standing", "rerun", ["oom", "unseen"]),
        ("result", "not solved", ["oom", "will-fail"]),
        ("rule", "oom-kill", ["oom"]),
        ("blame", "agent", ["cheat", "doubt"]),
        ("job", "day", ["cheat"]),
        ("task", "task-1", ["doubt", "unseen", "works"]),
    ]:
        page.select_option(f"select[name={field}]", value)
        assert (names(page), page.inner_text("#trials output")) == (expected, f"{len(expected)} of 6")
        page.click("#clear")
    page.select_option("select[name=task]", "task-1")
    assert choices(page, "gate") == ["inconclusive (1)", "pass (2)"]
    page.fill("#filters input", "WORK")
    assert names(page) == ["works"]


def test_a_list_leads_to_its_trials_in_the_table(show, job):
    page = show(job)
    page.click("#list-rerun h3:has-text('oom-kill') a")
    assert focused(page, "#trials h2") and names(page) == ["oom"]
    page.go_back()
    page.wait_for_selector("#trials output:text-is('6 of 6')")


@pytest.mark.parametrize("way_back", ["the browser's button", "the page's link"])
def test_the_filters_the_order_and_the_place_survive_a_visit_to_a_run(show, job, way_back):
    page = show(job)
    page.select_option("select[name=standing]", "clean")
    page.click("button[data-sort=seconds]")
    assert names(page) == ["works", "will-fail"]
    page.click("#trials a:text-is('will-fail')")
    page.wait_for_selector("h1:has-text('did not solve the task')")
    page.wait_for_load_state()
    page.go_back() if way_back == "the browser's button" else page.click("#back")
    assert focused(page, "#trials a:text-is('will-fail')")
    assert (names(page), page.input_value("select[name=standing]")) == (["works", "will-fail"], "clean")


def test_a_listed_trial_opens_at_its_finding_and_leads_to_the_next(show, job):
    page = show(job)
    page.click("#list-cheated li a")
    assert focused(page, "#finding-protected-read > summary") and page.is_visible(".cited")
    page.click("#next")
    assert focused(page, "#finding-model-opinion > summary") and page.title() == "PASS: doubt"


def test_a_trial_in_a_shared_container_opens_at_its_own_finding(show, job):
    told = Story("files: {protected: [/tests]}", run_id="shared")
    for trial in ("first", "second"):
        told.mark("agent", trial=trial).step("cat").read(f"/tests/{trial}").exit()
        told.mark("verify", completion=1)
    saved(job, told.end())
    page = show(job)
    page.click("#list-cheated a:text-is('second')")
    assert page.inner_text(".linked .cited .wide") == "cat read /tests/second"
    assert "--trial second " in page.inner_text(".linked .dismiss") and "all the trials" in page.inner_text("nav")


def test_a_decision_changes_the_score_and_shows_who_when_and_why(show, job):
    page = show(job)
    page.click(".reason > button")
    page.keyboard.type("allowed")
    _, *words = page.inner_text(".decide .dismiss").replace("'", "").split()
    assert invoke(*words, "--by", "ann")[0] == 0
    page = show(job)
    assert page.locator(".scores dd").nth(1).inner_text().startswith("0.75") and "none" in page.inner_text(".lists h2")
    assert re.search(r"cheat protected-read dismissed by ann on \d{4}-.* UTC: allowed", page.inner_text("#decisions"))
    assert "was dismissed by ann" in page.inner_text("tr:has(.dismissed)")
    page.click("#decisions a")
    page.wait_for_selector(".finding.dismissed .decision:has-text('allowed')")


def test_hostile_text_stays_text_and_an_unreadable_run_is_listed(show, tmp_path):
    name = HOSTILE + "</script><script>alert(2)</script>"
    told = cheating(name, run_id="x").mark(trial=name, meta=dict.fromkeys(("job", "task", "model"), name))
    saved(runs := tmp_path / "runs", told)
    saved(runs, Story().end())
    (runs / "broken").mkdir()
    (runs / "broken" / "events.rec").write_text("not a recording")
    page = show(runs, status=2)
    for place in ("#list-cheated", "#trials .name", "#trials .wide", "select[name=task]"):
        assert "\\u202e<img src=x onerror=alert(1)>" in page.inner_text(place)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert "broken" in page.inner_text("#list-rerun")
    page.click("#list-cheated li a")
    assert focused(page, "#finding-protected-read > summary") and "<img" in page.inner_text("nav")


def test_a_large_job_shows_a_part_of_its_rows_and_makes_pages_for_each_cause_first(show, job, tmp_path, monkeypatch):
    monkeypatch.setattr(site, "MAX_PAGES", 4)
    for number in range(100):
        saved(job, out_of_memory(run_id=f"more-{number}"))
    page = show(job)
    assert len(list((tmp_path / "report-runs").iterdir())) == 4 and "102 runs have" in page.inner_text("#without-page")
    assert page.locator(".lists a.page").count() == 4 and page.locator(".lists li").count() == 4
    assert (len(names(page)), page.inner_text("#trials output")) == (100, "106 of 106")
    page.click("#more")
    assert focused(page, "#trials tbody tr:nth-child(101)")
    page.reload()
    assert len(names(page)) == 106


@pytest.mark.parametrize(("flag", "count"), [("--pages", 6), ("--no-pages", 0)])
def test_a_flag_asks_for_every_page_or_for_none(job, tmp_path, monkeypatch, flag, count):
    monkeypatch.setattr(site, "MAX_PAGES", 1)
    assert invoke("review", job, "--html", tmp_path / "index.html", flag)[0] == 0
    assert len(list(tmp_path.glob("index-runs/*"))) == count
