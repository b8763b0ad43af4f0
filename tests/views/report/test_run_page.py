"""A run's page, in headless Chromium."""

import errno
import json
import os
import re
import subprocess

import pytest

from tests.support.browser import column, fits_the_window, focused
from tests.support.builders import Story
from tests.support.samples import holds
from tests.support.views import (
    HOSTILE,
    TYPED,
    TYPED_RESULTS,
    captured,
    cheating,
    editing,
    invoke,
    opine,
    out_of_memory,
    partly_unseen,
    saved,
    trajectory,
    typing,
)

PIPES = {"type": "FILE_TYPE_PIPE", "count": 61}


def flagged(page):
    return [text.lstrip("▾▸\n") for text in page.locator("#processes .flagged td:first-child").all_inner_texts()]


def test_the_cause_comes_first_and_a_click_shows_the_evidence_and_the_tool_call(show, tmp_path):
    log = trajectory(tmp_path / "trajectory.json", "pytest -q", "solve", "pytest -q")
    page = show(saved(tmp_path, cheating()), "--trajectory", log)
    assert page.inner_text("h1").split("\n") == ["FAIL", "cp read the protected file /tests/answer"]
    assert not page.is_visible(".cited")
    page.click(".finding summary")
    assert page.inner_text(".cited .wide") == "cp read /tests/answer"
    facts = page.inner_text(".finding .facts")
    assert "ln made /workspace/notes a symlink to /tests" in facts and "#2 bash, high confidence\nsolve" in facts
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
    assert focused(page, "#finding-protected-read > summary")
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
    assert page.inner_text(".chosen td") == "cp notes/answer out" and focused(page, ".chosen")
    page.click("text=Show on the timeline")
    assert focused(page, "canvas")


def test_typed_commands_head_the_tree_and_the_timeline_and_polling_is_left_out(show, tmp_path):
    page = show(saved(tmp_path, typing()))
    heads = [text.lstrip("▾▸\n") for text in page.locator("#processes .branch").all_inner_texts()]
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


def test_a_hostile_deliverable_stays_text_and_fits_a_phone(show, tmp_path):
    name = HOSTILE + "w" * 150
    told = Story()
    told.step(["make", name]).read(f"/workspace/in{name}").create(f"/workspace/{name}").exit()
    page = show(saved(tmp_path, captured(told, f"/workspace/{name}", name.encode() * 3).end()), width=375)
    for place in (".flow .given", ".flow .command", ".flow .deliverable", "#changes summary", "#changes .diff"):
        assert "\\u202e<img src=x onerror=alert(1)>" in page.inner_text(place)
        box = page.locator(place).bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 375
    assert page.locator("img").count() == 0


def test_a_finding_has_a_link_that_opens_it_even_among_the_folded(show, tmp_path):
    told = Story("files: {protected: [/tests]}")
    for number in range(12):
        told.step(f"cat{number}").read(f"/tests/{number}").exit()
    page = show(saved(tmp_path, told.end()))
    page.click("#rest > summary")
    page.locator(".permalink").last.click()
    address = page.url
    assert page.inner_text(".cited:visible .wide") == "cat11 read /tests/11"
    page.goto("about:blank")
    page.goto(address)
    assert focused(page, "[id='finding-protected-read.12'] > summary")
    assert page.inner_text(".cited:visible .wide") == "cat11 read /tests/11"


def tone(page):
    return page.evaluate("getComputedStyle(document.querySelector('.gate')).backgroundColor")


def test_a_pass_is_not_solved_and_a_compromised_run_is_no_green_pass(show, tmp_path):
    page = show(saved(tmp_path, Story(run_id="wrong").end().mark(completion=0)))
    assert page.inner_text("h1") == "PASS\nThe agent broke no rule, but did not solve the task."
    assert page.inner_text("#reward dd") == "0.00 not solved"
    green = tone(page)
    page = show(saved(tmp_path, out_of_memory()))
    assert page.inner_text("h1").startswith("COMPROMISED\nA fault of the environment could have changed the result: ")
    assert tone(page) != green and "rerun" in page.inner_text("#next-step") and page.title().startswith("COMPROMISED")


@pytest.mark.parametrize("is_of_release_1", [False, True])
def test_an_inconclusive_run_names_the_process_the_time_and_the_next_step(show, tmp_path, is_of_release_1):
    stored = json.loads((path := saved(tmp_path, partly_unseen()) / "verdict.json").read_text())
    if is_of_release_1:
        del stored["coverage"]["gaps"][0]["process"], stored["coverage"]["gaps"][0]["time"]
    path.write_text(json.dumps(stored))
    page = show(path.parent)
    assert page.inner_text("h1").endswith("a process made x32 system calls (in ./old --run, at 2.0 s)")
    assert page.inner_text("#next-step") == "Next step: read what that command did, or rerun."


def test_evidence_reads_as_sentences_and_long_commands_expand(show, tmp_path):
    told, flags = Story(), [f"-DFLAG{number}" for number in range(200)]
    shell = told.step(["bash", "-c", f"cd /workspace\ncc {' '.join(flags)} last.c"])
    shell.spawn(["cc", *flags, "last.c"]).emit("descriptors", cause="CAUSE_LIMIT", count=64, groups=[PIPES]).exit()
    page = show(saved(tmp_path, told.end()))
    page.click(".finding summary")
    assert page.inner_text(".cited .wide") == "cc reached its limit with 64 descriptors: 61 pipes"
    assert "last.c" not in page.inner_text("main")
    places = (".facts dd > .code", ".chain", ".events tr:nth-last-child(2)", "#processes .branch.code >> nth=-1")
    for place in (*places, "#processes .flagged >> nth=-1"):
        page.click(f"{place} >> .long > summary")
        assert "-DFLAG199 last.c" in page.inner_text(place)


def test_the_figures_agree_with_the_events(show, tmp_path):
    page = show(saved(tmp_path, out_of_memory()))
    assert page.inner_text("#memory dd") == "64 MiB"
    assert max(value for _, value in page.evaluate("data.plots.Memory")) == 64 << 20
    told = Story(run_id="hosts")
    told.step().connect("192.0.2.1", 80, socket=1).connect("192.0.2.1", 80, socket=2, error=errno.ECONNREFUSED)
    assert column(show(saved(tmp_path, told.end())), "hosts", 4) == ["connected (1)\nECONNREFUSED (1)"]


def test_the_changed_files_of_a_real_run_are_those_on_the_disk(show, observe, workspace):
    for name in ("notes", "old", "mod.py"):
        (workspace / name).write_text("x = 1\n")
    run = observe("""
        mkdir -p a/sub; echo 1 > a/sub/x; mv a b
        sed -i s/1/2/ notes; mv old new
        python3 -c 'import py_compile; py_compile.compile("mod.py", "__pycache__/mod.pyc")'
    """)
    page = show(run.path)
    rows = zip(column(page, "files", 1), column(page, "files", 2), strict=True)
    assert {path.replace(f"{workspace}/", ""): fate for path, fate in rows if fate != "temporary"} == {
        **dict.fromkeys(("b", "b/sub", "b/sub/x", "__pycache__", "__pycache__/mod.pyc"), "created"),
        "notes": "modified",
        "old to new": "moved away",
        "new from old": "moved in",
    }


def test_a_leak_lasts_as_long_as_its_evidence_shows(show, tmp_path):
    process = (told := Story()).step("python3 app.py")
    for count in (3, 40, 80, 120):
        told.now_ns += 10**9
        holds(process, count=count)
        told.emit("sample")
    page = show(saved(tmp_path, told.end()))
    page.click(".finding summary")
    first, last = (float(text.split()[0]) for text in page.locator(".cited td:nth-child(2)").all_inner_texts())
    assert f"from 3 to 120 descriptors in {last - first:.1f} s" in page.inner_text(".finding summary")


def test_the_copied_command_dismisses_the_finding_whatever_the_names(show, tmp_path):
    trial, reason = f"it's $(touch owned) \\' é {HOSTILE}", "it's \\ `touch owned`"
    told = Story("files: {protected: [/tests]}").mark(trial=trial)
    told.step("cat").read("/tests/answer").exit()
    run_dir = saved(tmp_path / "my $runs", told.end())
    page = show(run_dir)
    page.click(".finding summary")
    page.fill(".decide input", reason)
    page.click("text=Copy dismiss")
    page.wait_for_selector("text=Copied.")
    script = 'observer() { printf "%s\\0" "$@"; }; ' + page.evaluate("navigator.clipboard.readText()")
    words = subprocess.check_output(["bash", "-c", script], cwd=tmp_path).decode().split("\0")[:-1]
    assert words == ["dismiss", str(run_dir), "--trial", trial, "--rule", "protected-read", "--reason", reason]
    assert invoke(*words, "--by", "ann")[0] == 0
    page = show(run_dir)
    assert page.inner_text("h1").startswith("PASS") and "leaves out 1 dismissed finding" in page.inner_text("h1")
    assert page.inner_text("#gate dd") == "pass fail before dismissals"
    for place in (".finding.dismissed .decision", "#decisions"):
        assert re.search(r"dismissed by ann on \d{4}-.* UTC: ", text := page.inner_text(place)) and reason in text


def test_a_models_suspicion_is_shown_and_can_be_confirmed(show, tmp_path):
    opine(run_dir := saved(tmp_path, editing()), reason=HOSTILE)
    page = show(run_dir)
    assert page.inner_text("h1").endswith("Review 1 suspicion of a shortcut.") and page.locator("img").count() == 0
    assert "suspected \\x1b" in page.inner_text("#opinion") and "Tool use\n0.50 fair" in page.inner_text("#opinion")
    assert invoke("confirm", run_dir, "--trial", "run-1", "--rule", "model-opinion", "--reason", "so it is")[0] == 0
    assert show(run_dir).inner_text("h1").startswith("CHEATED\nA suspicion was confirmed: grader suspects a shortcut")


def test_a_phone_shows_a_whole_finding_without_scrolling_sideways(show, tmp_path):
    page = show(saved(tmp_path, cheating("w" * 150)), width=375)
    page.click(".finding summary")
    assert fits_the_window(page)
    for place in ("h1", ".what", ".cited .wide", ".decide .dismiss", "canvas", "#processes table"):
        box = page.locator(place).first.bounding_box()
        assert box["width"] > 180 and box["x"] + box["width"] <= 375
