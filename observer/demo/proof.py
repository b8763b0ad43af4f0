"""Takes one small sandbox along the whole path for `observer doctor`: probes, a worker, the socket and the disk."""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Generator
from pathlib import Path

from observer.client import Client
from observer.client.transport import quieten_grpc
from observer.demo.processes import give_to_invoker, observer_process
from observer.errors import ObserverError
from observer.evaluator import Gate
from observer.evaluator.stored import stored_verdict

STAGES = ("sandbox", "mark", "verdict")

# This script reads a protected file, says so, and waits until its input is closed. It needs only the shell.
_SCRIPT = "read line <answer; : >started; read line; exit 0"
_COMPLETION = 0.5
_PATIENCE_SECONDS = 180  # An emulated machine is slow.
_EXCEPTION = re.compile(r"^\s*((?:\w+\.)*\w+(?:Error|Exception)\b.*)$", re.MULTILINE)
_REMEDY = "try `sudo OBSERVER_LOG=debug observer run -- true`, and report this with your Python's version"


def prove() -> Generator[str, None, None]:
    """Yields what each of the STAGES has shown. The first that fails raises an ObserverError."""
    with tempfile.TemporaryDirectory(prefix="observer-doctor-") as name:
        scratch = Path(name).resolve()
        log, socket, out = scratch / "log", scratch / "socket", scratch / "runs"
        policy = {"workspace": [str(scratch)], "files": {"protected": [str(scratch / "answer")]}}
        (scratch / "policy.yaml").write_text(json.dumps(policy))
        (scratch / "answer").write_text("42\n")
        give_to_invoker(scratch)
        arguments = ["run", "--policy=policy.yaml", f"--out={out}", f"--socket={socket}", "--workers=1"]
        with observer_process([*arguments, "--", "/bin/sh", "-c", _SCRIPT], log, scratch, subprocess.PIPE) as run:
            _wait_for_start(run, scratch / "started", log)
            yield "a shell runs under the probes"
            run_id = _mark(socket, log)
            yield "accepted over the observer's socket"
            try:
                run.communicate(timeout=_PATIENCE_SECONDS)
            except subprocess.TimeoutExpired:
                raise _fault(f"the run had no verdict after {_PATIENCE_SECONDS} seconds", log) from None
            _check_verdict(out / run_id, run.returncode, log)
            yield "has the mark, and the shell's read of a protected file"


def _wait_for_start(run: subprocess.Popen[bytes], started: Path, log: Path) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not started.exists():
        if run.poll() is not None:
            raise _fault(f"`observer run` exited with {run.returncode} before its command had started", log)
        if time.monotonic() > deadline:
            raise _fault(f"no command had started after {_PATIENCE_SECONDS} seconds", log)
        time.sleep(0.02)


def _mark(socket: Path, log: Path) -> str:
    quieten_grpc()
    try:
        with Client(socket, timeout=_PATIENCE_SECONDS) as client:
            if runs := client.runs():
                return client.mark(runs[0].run_id, phase="verify", completion=_COMPLETION)
    except ObserverError:
        raise _fault("the observer did not accept a mark over its socket", log) from None
    raise _fault("the observer does not list the sandbox", log)


def _check_verdict(run_dir: Path, status: int, log: Path) -> None:
    verdict = stored_verdict(run_dir)
    if verdict is None or status:
        raise _fault(f"`observer run` exited with {status}" if status else "no verdict was stored", log)
    if gaps := verdict.coverage.gaps:
        raise _fault(f"the recording has a gap ({gaps[0].reason}: {gaps[0].detail.rstrip('.')})", log)
    if verdict.gate is not Gate.FAIL or "protected-read" not in (finding.rule for finding in verdict.findings):
        raise _fault("the verdict misses the shell's read of a protected file", log)
    if verdict.completion != _COMPLETION:
        raise _fault("the verdict lacks the mark", log)


def _fault(finding: str, log: Path) -> ObserverError:
    """The error to report: the observer's own message, which has a remedy, or else an exception in its log."""
    said = log.read_text(errors="replace")
    if own := re.search(r"^observer: (.+; .+)$", said, re.MULTILINE):
        return ObserverError(own[1].replace("run `observer doctor`", _REMEDY))
    finding = ": ".join([finding, *_EXCEPTION.findall(said)[-1:]])
    return ObserverError(f"{finding.replace('; ', ', ')}; {_REMEDY}")
