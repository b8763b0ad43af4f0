import json
import os

from observer.store import open_store
from tests.support.recordings import write_recording
from tests.support.serving import begin, command, story


def test_json_lines_can_be_filtered(tmp_path):
    told = story(reads=3).end().mark(completion=1)
    write_recording(tmp_path, told.events, "{}")
    everything = command("events", tmp_path, "--json")
    assert [json.loads(line)["seq"] for line in everything.stdout.splitlines()] == [event.seq for event in told.events]
    assert (everything.returncode, everything.stderr) == (0, "")
    opens = command("events", tmp_path, "--json", "--kind", "OPEN", "--from-seq", "7").stdout.splitlines()
    assert [json.loads(line)["path"] for line in opens] == ["/workspace/1", "/workspace/2"]


def test_what_the_sandbox_wrote_stays_text(tmp_path):
    told = story()
    told.init.read("/\x1b[2J\n\u202e\x9b\u017e")
    write_recording(tmp_path, told.events, "{}")
    shown = command("events", tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert len(lines := shown.stdout.splitlines()) == len(told.events) and all(line.isprintable() for line in lines)
    assert "has no end" in shown.stderr


def test_a_cut_recording_shows_what_is_sound_and_then_fails(tmp_path):
    run = begin(open_store(tmp_path), told := story())
    run.append(told.end().events[-1:])
    os.truncate(run.path / "events.rec", run.progress.size - 1)
    shown = command("events", run.path, "--json")
    assert (shown.returncode, len(shown.stdout.splitlines())) == (2, len(told.events) - 1)
    assert "is cut short after event" in shown.stderr
