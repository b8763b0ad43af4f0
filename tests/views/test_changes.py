import hashlib
import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from observer.recording import EVENTS_FILE
from observer.v1.events_pb2 import FileContent as File
from observer.views.changes import changes_in, read_changes
from observer.views.unified_diff import hunks
from tests.support.builders import Story
from tests.support.jobs import Job, usual_job
from tests.support.views import HOSTILE, captured, editing, invoke, saved


def test_the_diff_shows_each_change_and_says_what_was_not_kept(tmp_path):
    assert invoke("diff", saved(tmp_path, editing())) == (
        0,
        """\
--- /dev/null
+++ b/workspace/total
@@ -0,0 +1 @@
+3
--- a/workspace/src/sum.py
+++ b/workspace/src/sum.py
@@ -1,2 +1,2 @@
 def total():
-\treturn 0
+\treturn 3
--- a/workspace/old
+++ /dev/null
@@ -1 +0,0 @@
-gone
\\ No newline at end of file
# All of /etc/app.conf is shown; the earlier version is not known
--- /dev/null
+++ b/etc/app.conf
@@ -0,0 +1 @@
+3
# In all: 2 created, 2 modified, 1 deleted
# Not shown: /workspace/a.out, created: not text (16 KiB)
""",
        "",
    )


@pytest.mark.parametrize("path", ["/workspace/src", "src/", "./src/sum.py", "sum.py", "*.py", "/workspace/*/sum.py"])
def test_a_path_chooses_files(tmp_path, path):
    status, out, err = invoke("diff", saved(tmp_path, editing()), path, "um.py", "--json")
    [change] = map(json.loads, out.splitlines())
    assert (status, change["path"], change["status"]) == (0, "/workspace/src/sum.py", "modified")
    assert (change["added"], change["removed"], change["final"]["size_bytes"]) == (1, 1, 23)
    assert change["final"]["sha256"] == hashlib.sha256(b"def total():\n\treturn 3\n").hexdigest()
    assert change["diff"].endswith("-\treturn 0\n+\treturn 3\n")
    assert "no changed file matches um.py" in err


def test_a_path_that_matches_nothing_does_not_hide_that_files_changed(tmp_path):
    assert invoke("diff", saved(tmp_path, editing()), "nowhere")[1].splitlines() == [
        "# In all: 2 created, 2 modified, 1 deleted",
        "# Not shown: 5 changed files outside the paths that you gave",
    ]


def test_a_second_run_is_not_taken_for_a_path(tmp_path):
    runs = [saved(tmp_path, editing(run_id=name)) for name in "ab"]
    for arguments in (runs, [tmp_path]):
        status, out, err = invoke("diff", *arguments)
        assert (status, out) == (2, "") and "--trial ID" in err


def test_a_trial_is_shown_with_all_its_runs_and_without_its_neighbours(tmp_path):
    job = Job(tmp_path)
    shared = captured(job.story().mark("agent", trial="first"), "/a", b"1\n")
    job.save(captured(shared.mark("agent", trial="second"), "/b", b"2\n"))
    job.save(captured(job.story().mark("agent", trial="second"), "/c", b"3\n"))

    def changed(*arguments):
        return [json.loads(line)["path"] for line in invoke("diff", job.runs, "--json", *arguments)[1].splitlines()]

    assert changed("--trial", "first") == ["/a"]
    assert changed("--trial", "second") == ["/b", "/c"]
    assert changed("--trial", "*", "c") == ["/c"]
    assert invoke("diff", job.runs, "--trial", "second")[1].count("# Run ") == 2
    status, _, err = invoke("diff", job.runs, "--trial", "frist")
    assert status == 2 and "did you mean first?" in err


@pytest.mark.parametrize(("trial", "cause"), [("sort__c", "--capture-files"), ("tar__b", "recording of tar__b")])
def test_a_trial_of_a_harness_that_has_no_diff_says_why(tmp_path, trial, cause):
    status, out, err = invoke("diff", usual_job(tmp_path).results, "--trial", trial)
    assert (status, out) == (2, "") and cause in err


def test_hostile_text_stays_text(tmp_path):
    told = captured(Story(), f"/workspace/{HOSTILE}", HOSTILE.encode() + b"\r\x9b\xff\n--- a/forged\n").end()
    lines = invoke("diff", saved(tmp_path, told))[1].split("\n")
    assert all(line.isprintable() for line in lines)
    assert [line[0] for line in lines[:-1]] == list("-+@+++#")


def test_trials_are_kept_apart_and_what_ends_as_it_began_is_left_out():
    told = Story().mark("agent", trial="first")
    captured(captured(told, "/a", b"1\n"), "/brief", b"2\n").mark("verify").mark("agent")
    captured(told, "/brief", omitted=File.OMITTED_DELETED).mark("agent", trial="second")
    captured(told, "/a", b"3\n")
    captured(told, "/a", b"1\n", version=File.VERSION_EARLIER, omitted=File.OMITTED_REPEAT)
    captured(captured(told, "/same", b"4\n"), "/same", b"4\n", version=File.VERSION_EARLIER)
    changes = changes_in(told.end().events, told.verdict())
    assert [(change.part, change.name, change.diff[1:]) for change in changes] == [
        (0, "/a", ["+1"]),
        (1, "/a", ["-1", "+3"]),
    ]


def test_the_largest_text_is_read_back(tmp_path):
    told = captured(Story(), "/long", b"[redacted]\n" * 100_000).end()
    [change] = read_changes(saved(tmp_path, told), told.verdict())
    assert change.added == 100_000


def test_a_run_with_no_contents_or_a_cut_recording_says_so(tmp_path):
    status, _, err = invoke("diff", saved(tmp_path, Story().end()))
    assert status == 2
    assert "--capture-files" in err
    recording = saved(tmp_path / "cut", editing()) / EVENTS_FILE
    recording.write_bytes(recording.read_bytes()[:-5])
    status, _, err = invoke("diff", recording.parent)
    assert status == 2
    assert "--capture-files" not in err


def patched(folder, before, after):
    (folder / "file").write_bytes(before)
    diff = b"\n".join([b"--- file", b"+++ file", *hunks(before, after), b""])
    subprocess.run(["git", "apply", "-p0", "--whitespace=nowarn"], input=diff, cwd=folder, check=True)
    return (folder / "file").read_bytes()


texts = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\n", b"\n", b"d\r\n", b"e"]), max_size=30).map(b"".join)


@settings(max_examples=50)
@given(texts, texts)
def test_a_diff_turns_the_one_text_into_the_other(tmp_path_factory, before, after):
    assert (
        patched(tmp_path_factory.mktemp("diff"), before, after) == after
        if before != after
        else not list(hunks(before, after))
    )


def test_a_text_that_is_slow_to_compare_gets_a_coarser_diff(tmp_path):
    before = b"".join(b"%d\n" % number for number in range(2000))
    after = b"".join(b"%d\n" % (number if number % 2 else -number) for number in range(2000))
    assert sum(line.startswith(b"-") for line in hunks(before, after)) > 1500
    assert patched(tmp_path, before, after) == after
