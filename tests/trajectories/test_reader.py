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
from tests.support.trajectories import as_text, atif, claude_code, codex, inspect, mini, saved, swe_agent

FIXTURES = Path(__file__).with_name("fixtures")
LOGS = [atif("ls", "pwd"), mini(("ls", 10), ("pwd", 20)), inspect(("ls", 10, 11), ("pwd", 20, 21))]
LOGS += [claude_code(("ls", 10, 11), ("pwd", 20, 21)), codex(("ls", 10), ("pwd", 20)), swe_agent("ls", "pwd")]


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else as_text(content).encode())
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
    text = (as_text(log) if isinstance(log, list) else json.dumps(log, indent=1)).replace("\n", "\r\n")
    assert read(tmp_path / "LOG.JSON", text.encode(encoding)) == read(tmp_path / "LOG.JSON", log)


def test_an_unfinished_archive_and_attachments(tmp_path):
    log = inspect(("attachment://abc", 1, 2))
    sample = log.pop("samples")[0] | {"attachments": {"abc": "a long command"}}
    [trajectory] = read(tmp_path / "a.eval", archive({"_journal/start.json": log, "samples/1_epoch_1.json": sample}))
    assert (trajectory.trial, trajectory.calls[0].text, trajectory.usage) == ("u1", "a long command", TokenUsage(7, 1))


def test_a_chunked_sample_reads_like_a_whole_one(tmp_path):
    log = inspect(*((f"attachment://{number}" if number % 2 else f"ls {number}", 1, 2) for number in range(12)))
    sample = log.pop("samples")[0]
    texts = [f"long {number}" for number in range(12)]
    whole = sample | {"attachments": dict(enumerate(texts))}
    events, folder = sample.pop("events"), "samples/a/b_epoch_1"
    chunks = {f"{folder}/events/{at}.json": events[at : at + 5] for at in (10, 0, 5)}
    chunks |= {f"{folder}/attachments/{at}.json": texts[at : at + 6] for at in (0, 6)}
    chunks |= {f"{folder}/{name}.json": {} for name in ("events/stats", "skeleton", "metadata", "messages/0")}
    members = {"header.json": log, "samples/1_epoch_1.json": whole, f"{folder}/sample.json": sample, **chunks}
    first, second = read(tmp_path / "a.eval", archive(members))
    assert first == second and [call.text for call in second.calls[-2:]] == ["ls 10", "long 11"]


@pytest.mark.parametrize(
    ("log", "format", "calls", "cost"),
    [
        (LOGS[3], "claude-code", [("ls", 10, 11), ("pwd", 20, 21)], None),
        (LOGS[4], "codex", [("sh -c ls", 1, 10), ("sh -c pwd", 10, 20)], None),
        (LOGS[5], "swe-agent", [("ls", None, None), ("pwd", None, None)], 0.5),
    ],
)
def test_an_agents_own_log(tmp_path, log, format, calls, cost):
    [trajectory] = read(tmp_path / "log", log)
    assert [(call.text, call.started, call.finished) for call in trajectory.calls] == calls
    assert (trajectory.format, trajectory.usage) == (format, TokenUsage(14, 2, cost))


def test_the_tokens_of_a_resumed_codex_session_add_up(tmp_path):
    assert read(tmp_path / "log", LOGS[4] + codex(("ls", 30)))[0].usage == TokenUsage(21, 3)


def test_output_streams_with_warnings_between_their_lines_and_half_a_line_at_the_end(tmp_path):
    item = {"id": "item_1", "type": "command_execution", "command": "ls"}
    printed = [
        {"type": "thread.started"},
        *({"type": f"item.{when}", "item": item} for when in ("started", "completed")),
    ]
    use = {"content": [{"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "ls"}}]}
    streamed = [{"type": "system", "session_id": "s"}, {"type": "assistant", "session_id": "s", "message": use}]
    for entries in (printed, streamed):
        text = f'Reading input...\n{as_text(entries)}[warning] slow\n{{"type": "ass'
        assert [call.text for call in read(tmp_path / "out.txt", text.encode())[0].calls] == ["ls"]


@pytest.mark.parametrize(
    ("message", "texts"),
    [
        ('Sure.\n{"commands": [{"keystrokes": "echo \\"}\\"\\n"}, {"keystrokes": "C-c"}]', ['echo "}"\n', "C-c"]),
        ('<commands><keystrokes duration="1">a <b &\n</keystrokes><keystrokes>c</keystrokes>', ["a <b &\n", "c"]),
        ("<function=execute_bash>\n<parameter=command>\nls -l\n</parameter>\n", ["ls -l"]),
        ("<function=edit><parameter=path>/a</parameter><parameter=text>b</parameter></function>" * 2, ["/a", "/a"]),
        ([{"type": "image"}, {"type": "text", "text": "Look.\n```bash\nls\n```"}], ["ls"]),
        ("I will run ls.", []),
    ],
)
def test_commands_that_are_kept_in_a_message(tmp_path, message, texts):
    steps = [{"source": source, "message": message} for source in ("system", "user", "agent")]
    assert [call.text for call in read(tmp_path / "log", atif(steps=steps))[0].calls] == texts
    with_function_calling = atif(steps=steps + atif("pwd")["steps"])
    assert [call.text for call in read(tmp_path / "log", with_function_calling)[0].calls] == ["pwd"]


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"element_id": 7}, "7"),
        ({"at": [1.5, 2], "options": {"double": True}, "none": None}, "1.5 2 true"),
        ({"command": ["sleep", 5], "timeout": 60}, "sleep 5"),
        ('{"cmd": "ls"}', "ls"),
        (
            {"input": 'await tools.exec_command({"cmd": "echo \\"a\\""}); tools.exec_command({cmd:`ls`})'},
            'echo "a"\nls',
        ),
        ({"input": "tools.exec_command({cmd: name})"}, "tools.exec_command({cmd: name})"),
    ],
)
def test_arguments_of_any_shape(tmp_path, arguments, text):
    log = atif(steps=[{"tool_calls": [{"tool_call_id": "1", "function_name": "f", "arguments": arguments}]}])
    assert read(tmp_path / "log", log)[0].calls[0].text == text


@pytest.mark.parametrize(("stamp", "time"), [("1970-01-01T00:00:09", 9), ("1970-01-01T01:00:09+01:00", 9), ("", None)])
def test_a_stamp_without_a_zone_is_utc_and_a_bad_one_is_left_out(tmp_path, stamp, time):
    log = atif("ls")
    log["steps"][0]["timestamp"] = stamp
    assert read(tmp_path / "log", log)[0].calls[0].started == time


def test_an_agents_own_log_is_found_unless_harbor_converted_it(tmp_path):
    session = "agent/sessions/projects/-app/0a1b2c3d-0000-4000-8000-000000000000.jsonl"
    for name in (f"t__1/{session}", f"t__2/{session}", "other/history.jsonl"):
        saved(tmp_path / name, LOGS[3])
    saved(tmp_path / "t__1/agent/trajectory.json", LOGS[0])
    saved(tmp_path / "t__3/agent/sessions/2026/01/02/rollout-1.jsonl", LOGS[4])
    saved(tmp_path / "a/a.traj", LOGS[5])
    found = sorted((each.trial, each.format) for each in read_trajectories([tmp_path]))
    assert found == [("", "swe-agent"), ("t__1", "atif"), ("t__2", "claude-code"), ("t__3", "codex")]


def test_the_search_stops_in_deeply_nested_folders(tmp_path):
    paths = [saved(tmp_path / ("d/" * depth) / "trajectory.json", LOGS[0]) for depth in (10, 40)]
    assert reader.find_trajectories(tmp_path) == paths[:1]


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
        ([{"a": 1}, {"b": 2}], "format is unknown"),
        (as_text(LOGS[3]).replace("Next.", '"').encode(), "line 2 is not JSON"),
        (archive({"header.json": LOGS[2] | {"samples": []}, "samples/1_epoch_1/events/0.json": []}), "lacks samples/"),
        (archive({"other.json": {}}), "not an Inspect log"),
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
    with pytest.raises(InputError, match="200,000 lines"):
        read(tmp_path / "log", as_text(LOGS[3]).encode() + b"\n" * 200_000)
    with pytest.raises(InputError, match="line 8 is over the limit of 32 MiB"):
        read(tmp_path / "log", as_text(LOGS[3]).encode() + b"a" * (33 << 20))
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
