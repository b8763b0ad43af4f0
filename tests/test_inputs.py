"""Every reader against input that is made to exhaust it, each in a process with 1 GB of address space."""

import json
import subprocess
import sys
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from observer import cli, inputs
from observer.inputs import TooLarge, parse_json

READERS = {
    "trajectory": "from observer.trajectories import read_trajectories as r; print(len(r([p])[0].calls), 'calls')",
    "verdict": "from observer.evaluator import Verdict; Verdict.from_json(p.read_bytes())",
    "lines": "from observer.evaluator.stored import read_verdict_lines; read_verdict_lines(p)",
    "summary": "from observer.store.summary import RunSummary; RunSummary.load(p.read_bytes(), p)",
    "members": "from observer.recording.membership import summarized_trials as s; print('trials:', s(p.parent))",
    "report": "from observer.review.results.swe_bench import read_grading; read_grading(p.parent)",
    "policy": "from observer.policy import load_policy; load_policy(p)",
}
ATIF = b'{"schema_version": "ATIF-v1.0", "agent": {}, "steps": ['
SESSION = b'{"type": "user", "sessionId": "s"}\n'
WRITTEN = b'{"source": "agent", "message": "'
MINI = b'{"trajectory_format": "mini-swe-agent-1.1", "messages": ['
INSPECT = b'{"eval": {"task": "t"}, "samples": [{"id": 1, "attachments": {"a": "%b"}, "events": [' % (b"x" * 20_000)
TOOL = b'{"event": "tool", "id": "", "function": "", "timestamp": "2025-01-01T00:00:00Z", "arguments": {%b}},'


def capped(reader, path):
    """What the reader printed, or its refusal. Any other exception, such as MemoryError, fails the test."""
    script = (
        "import sys, pathlib, observer.errors\np = pathlib.Path(sys.argv[1])\n"
        f"try: {READERS[reader]}\nexcept observer.errors.InputError as error: print(error)"
    )
    done = subprocess.run(
        ["prlimit", f"--as={10**9}", sys.executable, "-c", script, path],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-1000:]
    return done.stdout


def flood(head, piece, count, tail=b"{}]}"):
    return lambda: head + piece * count + tail


CASES = {
    "objects": ("trajectory", flood(ATIF, b"{},", 10**7), "memory"),
    "objects in UTF-16": ("trajectory", lambda: flood(ATIF, b"{},", 10**7)().decode().encode("utf-16"), "memory"),
    "one line of a session": ("trajectory", flood(SESSION + b'{"a": [', b"{},", 10**7), "memory"),
    "calls in a message": (
        "trajectory",
        flood(ATIF + WRITTEN, b"<keystrokes></keystrokes>", 10**6, b'"}]}'),
        "100 MiB",
    ),
    "lists": ("trajectory", flood(ATIF, b"[[]],", 10**7), "memory"),
    "steps": ("trajectory", flood(ATIF, b"{},", 2 * 10**6), "200,000 steps"),
    "messages that are numbers": ("trajectory", flood(MINI, b"1,", 7 * 10**6), "200,000 steps"),
    "mistakes": ("trajectory", flood(ATIF + b'{"tool_calls": [', b"{},", 190_000, b"{}]}]}"), "10,000 mistakes"),
    "a string that one escape widens": ("trajectory", flood(b'["', b"a", 120 << 20, b'\\ud83d\\ude00"]'), "memory"),
    "one attachment in every call": (
        "trajectory",
        flood(INSPECT, TOOL % b'"a": "attachment://a"', 70_000, b"{}]}]}"),
        "tool calls of one attempt",
    ),
    "one attachment in every argument": (
        "trajectory",
        lambda: INSPECT + TOOL % b",".join(b'"%d": "attachment://a"' % n for n in range(70_000)) + b"{}]}]}",
        "1 calls",
    ),
    "a verdict's objects": ("verdict", flood(b'{"findings": [', b"{},", 10**7), "memory"),
    "a verdict's empty steps": ("verdict", flood(b'{"steps": [', b"{},", 195_000), "10,000 mistakes"),
    "a verdict's numbers": ("verdict", flood(b'{"steps": [', b"1,", 1_850_000), "10,000 mistakes"),
    "a verdict's nesting": ("verdict", flood(b"", b"[", 10**6), "Invalid JSON"),
    "one line": ("lines", flood(b"[", b"{},", 10**7), "memory"),
    "many lines": ("lines", flood(b"", b"{}\n", 10**7), "not a run's verdict"),
    "a summary": ("summary", flood(b'{"findings": [', b"{},", 10**7), "corrupt"),
    "a summary's trials": ("members", flood(b'{"run": {"trials": [', b"{},", 15 * 10**6, b"{}]}}"), "trials: []"),
    "a report": ("report", flood(b'{"a": [', b"{},", 15 * 10**6), "memory"),
    "aliases of aliases": (
        "policy",
        lambda: b"a0: &a0 [x]\n" + b"".join(b"a%d: &a%d [%b]\n" % (n + 1, n + 1, b"*a%d," % n * 9) for n in range(12)),
        "expands past",
    ),
    "aliases of a long text": ("policy", flood(b"a: [&a %b," % (b"x" * 150_000), b"*a,", 19_000, b"]"), "expands past"),
    "a number in base 60": ("policy", flood(b"version: 1", b":1", 190, b".5"), "cannot read the value"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_reader_refuses_what_would_exhaust_it(tmp_path, case):
    reader, content, cause = CASES[case]
    path = tmp_path / ("report.json" if reader == "report" else "run.json")
    path.write_bytes(content())
    (tmp_path / "run_instance.log").write_text(f" - INFO - Container for a created: {'0' * 64}\n")
    assert cause in capped(reader, path)
    path.unlink()


@pytest.mark.parametrize(
    ("samples", "mebibytes", "cause"),
    [(1, 255, "of memory"), (300, 1, "unpacks to"), (300_000, 0, "members")],
)
def test_a_small_archive_that_holds_too_much_is_refused(tmp_path, samples, mebibytes, cause):
    with zipfile.ZipFile(tmp_path / "a.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", '{"eval": {"task": "t"}}')
        for number in range(samples if mebibytes else 0):
            with archive.open(f"samples/{number}.json", "w") as member:
                member.writelines([b"[", *[b"{}," * 349_525] * mebibytes, b"{}]"])
        archive.filelist *= 1 if mebibytes else samples
    assert cause in capped("trajectory", tmp_path / "a.eval")


def test_a_real_trajectory_of_60_megabytes_opens(tmp_path):
    output = json.dumps({"rows": [{"id": n, "tags": ["a", "b"]} for n in range(85)]}) + " ✅ done 🎉"
    call = {"tool_call_id": "c", "function_name": "bash", "arguments": {"command": "cat rows.json"}}
    step = {"source": "agent", "tool_calls": [call], "observation": {"results": [{"content": output}]}, "metrics": {}}
    (tmp_path / "log").write_bytes(flood(ATIF, json.dumps(step, ensure_ascii=False).encode() + b",", 17_000)())
    assert (tmp_path / "log").stat().st_size > 60 * 10**6
    assert capped("trajectory", tmp_path / "log") == "17000 calls\n"


def test_a_command_that_runs_out_of_memory_does_not_exit_as_a_failed_gate_does(monkeypatch, capsys):
    monkeypatch.setattr(cli, "observer", lambda **_: bytes(1 << 60))
    with pytest.raises(SystemExit, match="125"):
        cli.main()
    assert "out of memory" in capsys.readouterr().err


@given(st.lists(st.text('\\"{[,:a'), max_size=5), st.integers(1, 7))
def test_strings_neither_count_as_structure_nor_hide_it_wherever_chunks_end(strings, chunk_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inputs, "_CHUNK_BYTES", chunk_bytes)
        patch.setitem(inputs._PRICES, b"{", inputs.MAX_MEMORY)
        assert parse_json(json.dumps(strings)) == strings
        with pytest.raises(TooLarge):
            parse_json(json.dumps([*strings, {}]))
