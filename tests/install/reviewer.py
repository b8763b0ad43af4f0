"""A script that uses each command that needs no probes, in a folder that `reviewed_job` has filled.

    reviewer.py RESULTS.json HOST:PORT [--separately]

It stores each command's status and output, so that those of two systems can be compared. It needs only the package.
"""

import asyncio
import contextlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path

from observer.cli import main
from observer.client import AsyncClient, Client

COMMANDS = (
    "review jobs/nightly observer-runs --json",
    "review jobs/nightly observer-runs --html review.html",
    "audit observer-runs real release-1 --json",
    "audit real --policy policy.yaml --json",
    "audit real --trajectory cheat.traj.json",
    "compare observer-runs --by task --json",
    "report real --html report.html --markdown report.md",
    "query real SELECT~kind,~error,~count(*)~FROM~events~GROUP~BY~ALL~ORDER~BY~ALL --json",
    "events real/run --json",
    "events real/run",
    "export real --format csv --out events.csv",
    "diff real/run",
    "digest real/run",
    "check-task real --json",
    "policy check policy.yaml",
    "policy learn real",
    "tail real --all",
    "tail real --json",
    "dismiss observer-runs --trial sort__c --rule protected-read --reason Meant~to --by me",
    "confirm observer-runs --trial sort__c --rule protected-read --reason Not~meant",
    "completion bash",
    "mark run-1 --completion 0.25 --socket ADDRESS",
    "tail run-1 --findings --json --socket ADDRESS",
    # The rest differ between systems.
    "--help",
    "doctor",
    "run --policy policy.yaml -- true",
    "watch --all -- true",
    "daemon --help",
    "evaluator",
    "demo",
    "match observer-runs jobs",
    "tail",
    "mark box --phase agent",
)
SAME_EVERYWHERE = COMMANDS[: COMMANDS.index("--help")]


def in_this_process(arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    sys.argv[1:] = arguments
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main()
        except SystemExit as exit:
            return exit.code, out.buffer.getvalue(), err.buffer.getvalue()


def in_its_own_process(arguments):
    command = [sys.executable, "-m", "observer", *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return done.returncode, done.stdout, done.stderr


async def gate_from_async_client(address):
    async with AsyncClient(address) as client:
        return (await client.verdict("run-1")).gate


if __name__ == "__main__":
    _, file, address, *separately = sys.argv
    results = {}
    is_linux = sys.platform == "linux" and "STAND_IN" not in os.environ
    for line in SAME_EVERYWHERE if is_linux else COMMANDS:
        arguments = [word.replace("~", " ").replace("ADDRESS", address) for word in line.split()]
        status, *output = (in_its_own_process if separately else in_this_process)(arguments)
        results[line] = [status, *(text.decode(errors="backslashreplace").replace("\r\n", "\n") for text in output)]
    with Client(address) as client:
        results["client"] = [client.verdict("run-1").gate, asyncio.run(gate_from_async_client(address))]
    results["modules"] = sorted(name for name in sys.modules if name.startswith("observer."))
    Path(file).write_text(json.dumps(results))
