"""The recording against an independent witness: `strace -f`, watching the very same processes."""

import codecs
import re
import sys
from collections import Counter

import pytest

from tests.support.machine import require_programs

WORK = {
    "git commit": """
        git init -q .; seq 100 > a; mkdir d; seq 5 > d/b; git add -A
        git -c user.name=a -c user.email=a@example.org commit -qm first; git gc -q; git log --stat
    """,
    "C build": """
        printf '#include <stdio.h>\\nint f(void);\\nint main(void) { return printf("%%d", f()) < 0; }\\n' > main.c
        echo 'int f(void) { return 4; }' > f.c
        printf 'main: main.o f.o\\n' > Makefile; make -j2; ./main
    """,
    "pytest": f"""
        cat > test_it.py <<'END'
import socket, subprocess
def test_it(tmp_path):
    (tmp_path / "file").write_text("x")
    with socket.create_server(("127.0.0.1", 0)) as server:
        for _ in range(3):
            socket.create_connection(server.getsockname()).close()
    subprocess.run(["ls", tmp_path], check=True)
END
        PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q --basetemp=tmp test_it.py
    """,
}
STRING = r'"((?:\\x..)*)"'


def text(escaped):
    return codecs.decode(escaped, "unicode_escape").encode("latin1").decode(errors="backslashreplace")


def witnessed(log):
    """Counts of (pid, fact), from one strace file for each task."""
    facts = Counter()
    for line in log.read_text().splitlines():
        if found := re.fullmatch(r"execve\(.*?\[(.*)\], .*\) += 0", line):
            facts["exec", tuple(map(text, re.findall(STRING, found[1])))] += 1
        elif found := re.fullmatch(r"(?:open|creat).*\) += \d+<((?:\\x..)*)>.*", line):
            facts["open", re.sub(r"^/proc/\d+", "/proc/N", text(found[1]))] += 1
        elif found := re.fullmatch(r"(?:open|creat).*\) += -1 (\w+) .*", line):
            facts["failed open", found[1]] += 1
        elif found := re.match(rf"connect\(.*sin_port=htons\((\d+)\), sin_addr=inet_addr\({STRING}", line):
            facts["connect", text(found[2]), int(found[1])] += 1
        elif re.match(r"connect\(.*AF_UNIX", line):
            facts["connect", "", 0] += 1
    return facts


def recorded(run, first):
    """The same, for the process whose exec is `first` and its descendants."""
    facts, traced, paths = Counter(), {first["process"]}, {}
    for event in run.events(seq=lambda seq: seq >= first["seq"]):
        kind, failed = event["kind"], event.get("error")
        if kind == "fork" and event["parent"] in traced:
            traced.add(event["process"])
        elif event.get("process") not in traced:
            continue
        elif kind == "exec" and not failed:
            # A script's argv reaches its interpreter with the interpreter's own words in front.
            argv = event["argv"]
            facts["exec", tuple(argv[1:] if event["script"] else argv)] += 1
        elif kind == "open" and failed:
            facts["failed open", failed] += 1
        elif kind == "open":
            paths[event["process"], event["inode"]] = path = re.sub(r"^/proc/\d+", "/proc/N", event["path"])
            facts["open", path] += 1
        elif kind == "repeat":
            facts["open", paths[event["process"], event["inode"]]] += event["count"]
        elif kind == "connect" and not event["deferred"]:
            facts["connect", event["address"], event["port"]] += 1
    return facts


@pytest.mark.parametrize("work", WORK)
def test_the_same_execs_opens_and_connects(observe, tmp_path, work):
    require_programs("strace", "git", "make", "cc")
    logs = tmp_path / "strace"
    logs.mkdir()
    calls = "trace=execve,execveat,open,openat,openat2,creat,connect"
    script = ["/bin/sh", "-ec", WORK[work]]
    strace = ["strace", "-ff", "--seccomp-bpf", "-qq", "-y", "-xx", "-s", "65536", "-e", calls, "-o", logs / "task"]
    run = observe(argv=[*strace, *script], env={"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)})
    seen = sum(map(witnessed, logs.iterdir()), Counter())
    assert seen.total() > 200 and ("connect" in {fact[0] for fact in seen} or work != "pytest")
    assert recorded(run, run.event("exec", argv=script)) == seen
