"""Which files are kept, in what order, and within what limits. The events are built, and the files are real."""

import hashlib
from contextlib import closing

import pytest

from observer.capture.contents import FileCollector, limits
from observer.capture.files.root import Root
from observer.capture.redaction import Redactor
from observer.evaluator import Evaluator
from observer.v1.events_pb2 import FileContent as File
from observer.views.changes import changes_in, totals
from tests.support.builders import Story


@pytest.fixture
def capture(tmp_path):
    """capture(story, before, after) has these files on the disk as the agent's phase begins and as it ends."""

    def put(files):
        for name, text in files.items():
            (path := tmp_path / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def run(told, before, after):
        evaluator = Evaluator(told.policy)
        collector = FileCollector(evaluator, root, Redactor(), told.events[0].run_start, None, None)
        evaluator.feed(told.events[:1])
        put(before)
        collector.begin_phase()
        put(after)
        findings = [finding.to_json() for finding in evaluator.feed(told.events[1:])]
        return [event.file_content for event in collector.end_phase(findings)]

    with closing(Root()) as root:
        root.open_path(str(tmp_path))
        yield run


def creating(told, command, *paths, **fields):
    process = told.step(command, **fields)
    for path in paths:
        process.create(path)
    process.exit()
    return {path: f"{path}\n" for path in paths}


def paths_of(files):
    return [file.path.decode() for file in files]


def test_the_likely_deliverables_come_first_and_the_limits_cut_off_the_rest(capture, monkeypatch):
    told = Story("{expect: {deliverables: {/out/expected: {}}}, files: {read_only: [/srv]}}")
    told.mark(meta={"instruction": "Write `named.txt`."})
    order = ["/out/expected", "/tmp/named.txt", "/srv/flagged", "/workspace/plain", "/tmp/scratch"]
    after = creating(told, "bash", *reversed(order))
    monkeypatch.setattr(limits, "CHANGED_FILES", 3)
    monkeypatch.setattr(limits, "UNREAD_FILES", 1)
    monkeypatch.setattr(limits, "CAPTURE_TEXT_BYTES", 40)
    files = capture(told, {}, after)
    assert paths_of(files) == order[:4]
    assert [file.omitted for file in files] == [0, 0, File.OMITTED_NO_ROOM, File.OMITTED_NO_ROOM]
    assert [bool(file.sha256 and file.size_bytes) for file in files] == [True, True, True, False]
    for file in files:
        told.emit("file_content", **{field.name: value for field, value in file.ListFields()})
    assert totals(changes_in(told.events, told.verdict())) == "4 created, and perhaps more"


def test_long_files_are_hashed_while_the_allowance_lasts(capture, monkeypatch):
    told, text = Story(), "x" * 2 * limits.FILE_TEXT_BYTES
    after = dict.fromkeys(creating(told, "bash", "/workspace/first", "/tmp/second"), text)
    monkeypatch.setattr(limits, "CAPTURE_READ_BYTES", limits.FILE_TEXT_BYTES)
    assert [(file.omitted, file.size_bytes, file.sha256) for file in capture(told, {}, after)] == [
        (File.OMITTED_TOO_LARGE, len(text), hashlib.sha256(text.encode()).hexdigest()),
        (File.OMITTED_TOO_LARGE, len(text), ""),
    ]


def test_what_tools_produced_is_skipped_but_not_what_the_agent_wrote_beside_it(capture):
    told = Story("harness: {logs: [/logs]}")
    library = "/usr/lib/python3/site-packages"
    after = creating(told, "pip install x", f"{library}/x.py")
    after |= creating(told, "cc1 a.c", "/tmp/a.s")
    after |= creating(told, "bash", "/logs/agent", "/workspace/.git/index", "/root/.cache/x", "/workspace/a.o")
    after |= creating(told, "bash", f"{library}/by_hand.py") | creating(told, "ld a.o", "/workspace/tool")
    assert paths_of(capture(told, {}, after)) == ["/workspace/tool", f"{library}/by_hand.py"]


def test_only_the_tasks_own_files_are_given(capture):
    told, names = Story(), ["/data/input", "/usr/share/words", "/etc/passwd", "/workspace/.git/HEAD"]
    reader = told.step("cat")
    for name in names:
        reader.read(name)
    assert paths_of(capture(told, dict.fromkeys([*names, "/workspace/unread"], "text"), {})) == ["/data/input"]


def test_equal_texts_are_stored_once(capture):
    told = Story()
    files = capture(told, {}, dict.fromkeys(creating(told, "bash", "/workspace/a", "/workspace/b"), "same"))
    assert [(file.data, file.omitted) for file in files] == [(b"same", 0), (b"", File.OMITTED_REPEAT)]
    assert files[0].sha256 == files[1].sha256


def test_a_file_whose_secret_alone_changed_does_not_look_unchanged(capture):
    told = Story()
    told.step("bash").write("/workspace/app.ini")
    final, earlier = capture(told, {"/workspace/app.ini": "password=first"}, {"/workspace/app.ini": "password=second"})
    assert (final.data, earlier.omitted, earlier.sha256) == (b"password=[redacted]", File.OMITTED_NOT_WANTED, "")


@pytest.mark.parametrize("limit", ["CAPTURE_SECONDS", "RUN_TEXT_BYTES"])
def test_text_that_there_is_no_time_or_room_for_leaves_nothing_to_guess_at(capture, monkeypatch, limit):
    told = Story()
    after = dict.fromkeys(creating(told, "bash", "/workspace/a"), "password=first")
    monkeypatch.setattr(limits, limit, 0)
    [file] = capture(told, {}, after)
    assert (file.omitted, file.data, file.size_bytes) == (File.OMITTED_NO_ROOM, b"", 14)
    assert file.sha256 != hashlib.sha256(b"password=first").hexdigest()
