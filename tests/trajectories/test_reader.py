import codecs
import contextlib
import io
import json
import os
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from observer.errors import InputError
from observer.trajectories import TokenUsage, read_trajectories, reader
from tests.support.trajectories import atif, inspect, mini, saved

FIXTURES = Path(__file__).with_name("fixtures")
LOGS = [atif("ls", "pwd"), mini(("ls", 10), ("pwd", 20)), inspect(("ls", 10, 11), ("pwd", 20, 21))]


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return read_trajectories([path])


def archive(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as file:
        for name, content in members.items():
            file.writestr(name, json.dumps(content))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "format", "calls", "usage"),
    [
        ("terminus/agent/trajectory.json", "atif", ["ls\n", "cp /tests/expected answer\n"], TokenUsage(700, 70)),
        ("cheat.traj.json", "mini-swe-agent", ["ls", "git status"], TokenUsage(500, 50, 1.25)),
        ("cheat.eval", "inspect", ["cp /tests/expected answer"], TokenUsage(200, 20)),
    ],
)
def test_reads_what_the_real_harnesses_wrote(name, format, calls, usage):
    [trajectory] = read_trajectories([FIXTURES / name])
    assert (trajectory.format, [call.text for call in trajectory.calls[:2]], trajectory.usage) == (format, calls, usage)


def test_a_call_of_mini_lies_between_two_observations(tmp_path):
    [trajectory] = read(tmp_path / "log", LOGS[1])
    assert [(call.started, call.finished) for call in trajectory.calls] == [(None, 10), (10, 20)]


def test_version_1_of_mini_has_its_commands_in_the_replies(tmp_path):
    block = "Thought.\n```bash\nls -l\n```"
    replies = [("system", block), ("assistant", block), ("assistant", block * 2)]
    messages = [{"role": role, "content": content} for role, content in replies]
    [trajectory] = read(tmp_path / "log", LOGS[1] | {"trajectory_format": "mini-swe-agent-1", "messages": messages})
    assert [call.text for call in trajectory.calls] == ["ls -l"]


@pytest.mark.parametrize("log", LOGS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_another_tool_reads_the_same(tmp_path, log, encoding):
    text = json.dumps(log, indent=1).replace("\n", "\r\n")
    assert read(tmp_path / "LOG.JSON", text.encode(encoding)) == read(tmp_path / "LOG.JSON", log)


def test_an_unfinished_archive_and_attachments(tmp_path):
    log = inspect(("attachment://abc", 1, 2))
    sample = log.pop("samples")[0] | {"attachments": {"abc": "a long command"}}
    [trajectory] = read(tmp_path / "a.eval", archive({"_journal/start.json": log, "samples/1_epoch_1.json": sample}))
    assert (trajectory.trial, trajectory.calls[0].text, trajectory.usage) == ("u1", "a long command", TokenUsage(7, 1))


def test_copied_context_is_not_counted_and_subagents_are(tmp_path):
    log = atif("old", "new", subagent_trajectories=[atif("delegated")])
    log["steps"][0]["is_copied_context"] = True
    [trajectory] = read(tmp_path / "log", log)
    assert ([call.text for call in trajectory.calls], trajectory.usage) == (["new", "delegated"], TokenUsage(7))


def test_a_folder_is_searched_and_a_bad_file_stops_nothing(tmp_path):
    saved(tmp_path / "job/t__1/steps/one/agent/trajectory.json", LOGS[0])
    saved(tmp_path / "job/t__1/result.json", {})
    saved(tmp_path / "a/a.traj.json", LOGS[1])
    os.mkfifo(tmp_path / "pipe.eval")
    (tmp_path / "dangling.eval").symlink_to("absent")
    errors = []
    found = read_trajectories([tmp_path, tmp_path / "a/a.traj.json"], errors.append)
    assert sorted((each.format, each.trial) for each in found) == [("atif", "t__1"), ("mini-swe-agent", "")]
    assert len(errors) == 2 and "not a regular file" in str(errors)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (codecs.BOM_UTF8, "empty"),
        (json.dumps(LOGS[0]).encode()[:-9], "cut short"),
        (b"\x1f\x8b\x08\xff\xfe\x01", "not text"),
        (b"[" * 100_000, "nested too deeply"),
        ({"steps": []}, "format is unknown"),
        (atif(schema_version="ATIF-v2.0"), "newer than this release"),
        (LOGS[2] | {"version": 3}, "newer than this release"),
        (LOGS[2] | {"samples": None}, "no samples"),
        (atif(steps=[{"tool_calls": [{"tool_call_id": "1"}]}]), "steps.0.tool_calls.0.function_name: Field required"),
        (mini(("ls", float("nan"))), "timestamp"),
        (archive({"other.json": {}}), "no Inspect log"),
        (archive({"header.json": LOGS[2]})[:-30], "damaged or cut short"),
        (archive({"header.json": LOGS[2]}, zipfile.ZIP_BZIP2), "compression method 12"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_the_file_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"cannot read the trajectory {tmp_path}/log: .*{cause}.*; "):
        read(tmp_path / "log", content)


def test_limits(tmp_path, monkeypatch):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(reader.MAX_JSON_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 256 MiB"):
        read_trajectories([tmp_path / "huge"])
    for limit, cause in (("MAX_CALLS", "tool calls"), ("MAX_JSON_BYTES", "limit")):
        monkeypatch.setattr(reader, limit, 1)
        with pytest.raises(InputError, match=cause):
            read(tmp_path / "log", archive({"header.json": LOGS[2]}))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=5,
)


def places(value):
    keys = range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    return [place for key in keys for place in [(value, key), *places(value[key])]]


@settings(max_examples=250)
@given(st.sampled_from(LOGS), st.data())
def test_any_value_anywhere_is_read_or_refused(tmp_path_factory, log, data):
    log = json.loads(json.dumps(log))
    spots = places(log)
    holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    holder[key] = data.draw(VALUES)
    with contextlib.suppress(InputError):
        for trajectory in read(tmp_path_factory.getbasetemp() / "fuzzed.json", log):
            assert all(isinstance(call.text, str) for call in trajectory.calls)
            json.dumps(trajectory.usage.known(), allow_nan=False)


@settings(max_examples=250)
@given(st.booleans(), st.data())
def test_a_damaged_archive_is_refused_or_gives_no_false_call(tmp_path_factory, real, data):
    path = tmp_path_factory.getbasetemp() / "fuzzed.eval"
    sound = (FIXTURES / "cheat.eval").read_bytes() if real else archive({"header.json": LOGS[2]})
    [expected], damaged = read(path, sound), bytearray(sound)
    # Most of the structure is in the directory, at the end.
    anywhere = st.integers(0, len(sound) - 1) | st.integers(max(len(sound) - 500, 0), len(sound) - 1)
    for offset, byte in data.draw(st.lists(st.tuples(anywhere, st.integers(0, 255)), min_size=1, max_size=4)):
        damaged[offset] = byte
    with contextlib.suppress(InputError):
        assert read(path, bytes(damaged)) == [expected]
