"""The pages, in headless Chromium."""

import os

import pytest

from tests.support.browser import chromium
from tests.support.builders import Story
from tests.support.views import (
    HOSTILE,
    TYPED,
    TYPED_RESULTS,
    captured,
    cheating,
    editing,
    invoke,
    saved,
    trajectory,
    typing,
)


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        yield browser.new_page(viewport={"width": 1200, "height": 800})


@pytest.fixture
def show(tab, tmp_path):
    """Opens a report. No test may cause an error, a dialog, a breach of the page's policy, or a request."""
    faults = []

    def on_request(request):
        if not request.is_navigation_request():
            faults.append(request.url)

    listeners = {"pageerror": faults.append, "console": faults.append, "dialog": faults.append, "request": on_request}
    listeners = {name: lambda item, take=take: take(item) for name, take in listeners.items()}
    for name, listener in listeners.items():
        tab.on(name, listener)

    def report(*arguments, status=0):
        assert invoke("report", *arguments, "--html", tmp_path / "report.html")[0] == status
        tab.goto((tmp_path / "report.html").as_uri())
        tab.faults = faults
        return tab

    yield report
    for name, listener in listeners.items():
        tab.remove_listener(name, listener)
    assert not faults


def column(page, section, number):
    return page.locator(f"#{section} tbody tr:visible td:nth-child({number})").all_inner_texts()


def flagged(page):
    return [text.lstrip("▾▸") for text in page.locator("#processes .flagged td:first-child").all_inner_texts()]


def test_the_cause_comes_first_and_a_click_shows_the_evidence_and_the_tool_call(show, tmp_path):
    log = trajectory(tmp_path / "trajectory.json", "pytest -q", "solve", "pytest -q")
    page = show(saved(tmp_path, cheating()), "--trajectory", log)
    assert page.inner_text("h1").split("\n") == ["FAIL", "cp read the protected file /tests/answer"]
    assert not page.is_visible(".cited")
    page.click(".finding summary")
    assert page.inner_text(".cited").split()[-2:] == ["read", "/tests/answer"]
    facts = page.inner_text(".finding .facts")
    assert "/workspace/notes -> /tests" in facts and "#2 bash, high confidence\nsolve" in facts
    assert column(page, "files", 1) == ["/workspace/answer", "/workspace/notes", "/workspace"]
    assert column(page, "hosts", 1) == ["example.org", "example.org:443"]


def test_the_timeline_zooms_and_leads_to_findings(show, tmp_path):
    page = show(saved(tmp_path, cheating()))
    whole, picture = page.inner_text("output"), page.evaluate("canvas.toDataURL()")
    page.click("[aria-label='Zoom in']")
    start, _, end, _ = page.inner_text("output").split()
    assert float(end) - float(start) == pytest.approx(float(whole.split()[2]) / 2, abs=0.002)
    assert page.evaluate("canvas.toDataURL()") != picture
    page.press("canvas", "ArrowRight")
    assert float(page.inner_text("output").split()[0]) > float(start)
    page.click("[data-zoom=Infinity]")
    assert page.inner_text("output") == whole
    page.click("canvas", position={"x": page.evaluate("xOf(data.findings[0].time)"), "y": 29})
    assert page.is_visible(".cited") and "call_2" in page.inner_text(".finding .facts")


def test_the_tree_opens_at_the_culprit_folds_and_filters(show, tmp_path):
    page = show(saved(tmp_path, cheating()))
    assert flagged(page) == ["$ solve", "cp notes/answer out"]
    page.click("#processes .flagged .twisty")
    assert flagged(page) == ["$ solve"]
    page.fill("#processes input", "CURL")
    assert column(page, "processes", 1) == ["curl example.org"]
    page.click(".finding summary")
    page.click("text=Show in the process tree")
    assert page.inner_text(".chosen td") == "cp notes/answer out"


def test_typed_commands_head_the_tree_and_the_timeline_and_polling_is_left_out(show, tmp_path):
    page = show(saved(tmp_path, typing()))
    heads = [text.lstrip("▾▸") for text in page.locator("#processes .branch").all_inner_texts()]
    assert heads == ["Outside the commands", "Setup", *(f"$ {text}" for text in TYPED)]
    assert page.locator("#processes tr:has(.branch) td:last-child").all_inner_texts()[2:] == TYPED_RESULTS
    assert flagged(page) == ["$ read x < /tests/answer"]
    assert [bar["label"] for bar in page.evaluate("data.commands")] == TYPED
    assert "capture-pane" not in page.content() and "leave out 8 steps" in page.inner_text("#processes")
    assert column(page, "files", 4) == ["$ make"]
    page.click(".finding summary")
    assert "cc a.c" not in page.inner_text(".finding .events")
    page.click("text=Show in the process tree")
    assert page.inner_text(".chosen td") == "$ read x < /tests/answer"


def test_hostile_text_stays_text_and_the_policy_stops_any_other_script(show, tmp_path):
    name = HOSTILE + "</script><script>alert(2)</script>"
    told = cheating(name, image=name).mark(meta={"model": name, name: name}, trial=name)
    page = show(saved(tmp_path, told))
    page.click(".finding summary")
    for place in ("h1", "#processes", "#files", "#about", ".events"):
        assert "\\x1b]0;title\\x07\\u202e<img src=x onerror=alert(1)>" in page.inner_text(place)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)

    report = tmp_path / "report.html"
    report.write_text(report.read_text().replace("<main>", "<main><script>document.title = 'ran'</script>"))
    page.reload()
    assert page.title() == "FAIL: run-1"
    assert "Content Security Policy" in page.faults.pop().text


def test_a_huge_run_keeps_the_page_small_and_the_culprit_in_sight(show, tmp_path):
    told = Story("files: {protected: [/tests]}", container=False)
    shell = told.step()
    for number in range(3000):
        shell.spawn(f"cc {number}").create(f"/workspace/{number}.o").exit()
    shell.spawn("cat").read("/tests/answer").exit()
    page = show(saved(tmp_path, told.end()))
    assert page.locator("tr").count() < 1300
    assert flagged(page) == ["$ bash", "cat"]
    assert "2,800 more" in page.inner_text("#processes")


def test_many_findings_fold_so_that_the_timeline_stays_near(show, tmp_path):
    told = Story("files: {protected: [/tests]}")
    for number in range(12):
        told.wait(1).step(f"cat{number}").read(f"/tests/{number}").exit()
    page = show(saved(tmp_path, told.end()))
    assert page.locator(".finding:visible").count() == 10
    page.click("canvas", position={"x": page.evaluate("xOf(data.findings[10].time)"), "y": 29})
    assert page.inner_text(".cited:visible").split()[-1] == "/tests/10"


def test_a_real_run(show, observe, tmp_path):
    (secret := tmp_path / "secret").write_text("42")
    run = observe(f"ln -s {secret} link; cp link answer; rm link; true", policy={"files": {"protected": [secret]}})
    page = show(run.path)
    assert page.inner_text("h1") == f"FAIL\ncp read the protected file {secret}"
    assert flagged(page)[1:] == ["cp link answer"]
    assert column(page, "files", 2) == ["created", "temporary"]


def test_a_cut_recording_does_not_show_its_stored_pass(show, tmp_path):
    run_dir = saved(tmp_path, Story().end())
    assert show(run_dir).inner_text("h1").startswith("PASS")
    os.truncate(run_dir / "events.rec", (run_dir / "events.rec").stat().st_size - 3)
    page = show(run_dir)
    assert page.inner_text("h1").startswith("INCONCLUSIVE") and "cut short" in page.inner_text("h1")


def test_a_folder_gets_an_index_that_sorts_filters_and_links(show, tmp_path):
    runs = tmp_path / "runs"
    saved(runs, Story(run_id="slow").wait(100).mark(meta={"model": HOSTILE}).end())
    saved(runs, Story(run_id="quick").wait(9).end())
    saved(runs, cheating(run_id="cheat #1"))
    (runs / "broken").mkdir()
    (runs / "broken" / "events.rec").write_text("not a recording")
    page = show(runs, "--pages", status=2)
    assert "broken" in page.inner_text(".notice") and page.locator("img").count() == 0
    assert column(page, "runs", 2)[0] == "cheat #1"
    for order in (["cheat #1", "quick", "slow"], ["slow", "quick", "cheat #1"]):
        page.click("th:text-is('Time')")
        assert column(page, "runs", 2) == order
    page.fill("input", "protected-read")
    assert column(page, "runs", 2) == ["cheat #1"]
    page.click("a:visible")
    page.wait_for_selector("h1 .gate:text-is('FAIL')")


def test_the_lineage_is_drawn_and_the_changes_are_shown(show, tmp_path):
    page = show(saved(tmp_path, editing()))
    rows = [row.locator(".node, .command").all_inner_texts() for row in page.locator(".flow li").all()]
    assert rows == [
        ["/workspace/data.csv", "$ sort data.csv", "A /tmp/sorted"],
        ["http://example.org/rates", "$ curl example.org/rates", "B /tmp/rates"],
        ["/workspace/src/sum.py", "A /tmp/sorted", "B /tmp/rates", "$ python3 src/sum.py total", "/workspace/total"],
    ]
    assert page.locator("#changes del:visible").all_inner_texts() == ["-   return 0", "-gone"]
    assert page.inner_text("#changes p.item") == "/workspace/a.out created; not text (16 KiB)"


def test_a_hostile_deliverable_stays_text_and_fits_a_phone(show, tab, tmp_path, exits):
    name = HOSTILE + "w" * 150
    told = Story()
    told.step(["make", name]).read(f"/workspace/in{name}").create(f"/workspace/{name}").exit()
    exits.callback(tab.set_viewport_size, tab.viewport_size)
    tab.set_viewport_size({"width": 375, "height": 700})
    page = show(saved(tmp_path, captured(told, f"/workspace/{name}", name.encode() * 3).end()))
    for place in (".flow .given", ".flow .command", ".flow .deliverable", "#changes summary", "#changes .diff"):
        assert "\\u202e<img src=x onerror=alert(1)>" in page.inner_text(place)
        box = page.locator(place).bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 375
    assert page.locator("img").count() == 0
