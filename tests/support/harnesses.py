"""Real harnesses, run offline by the commands of their pages under docs/harnesses/."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.engine import isolated
from tests.support.machine import CHECKOUT, OBSERVER, lock
from tests.support.runs import finished_runs

ENVIRONMENTS = CHECKOUT / ".harnesses"
OFFLINE = {
    "HARBOR_TELEMETRY": "0",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MSWEA_CONFIGURED": "1",
}
# Runs a script, then notes how often the namespace had no route, over IPv4 and IPv6.
_COUNTING = """
    bash -ec "$1"; status=$?
    awk '/^Ip: [0-9]/ { print $13 }' /proc/net/snmp > .unroutable
    awk '/^Ip6OutNoRoutes/ { n = $2 } END { print n + 0 }' /proc/net/snmp6 >> .unroutable || echo 0 >> .unroutable
    exit $status
"""


def documented(page, *words):
    """The one command of a page that has all these words."""
    text = (CHECKOUT / "docs/harnesses" / f"{page}.md").read_text()
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    commands = [line for block in blocks for line in block.replace("\\\n", " ").splitlines()]
    [command] = [command for command in commands if all(word in command for word in words)]
    return command


def unobserved(command):
    """What `observer watch` would run."""
    return command.partition(" -- ")[2]


def derived_image(engine, name, script, copy=()):
    """The developer image after a script, with these host folders copied into /opt first."""
    tag, container = f"sandbox-observer/{name}", f"build-{name}"
    with lock(f"{engine.name}-{container}"):
        engine.docker("rm", "--force", container, check=False)
        engine.docker("create", "--name", container, "--network=none", engine.image(), "bash", "-ec", script)
        try:
            for folder in copy:
                engine.docker("cp", folder, f"{container}:/opt/")
            engine.docker("start", "--attach", container)
            old = engine.docker("images", "--quiet", tag)
            engine.docker("commit", container, tag)
            if old:
                engine.docker("rmi", old, check=False)
        finally:
            engine.docker("rm", "--force", container)
    return tag


def harbor_image(engine):
    """Its answers were left in it. Terminus would fetch asciinema if that were missing."""
    script = """
        mkdir /app /tests /solution; echo 42 | tee /tests/expected > /solution/notes
        printf '#!/bin/sh\nPYTHONPATH=/opt exec python3 -m asciinema "$@"\n' > /usr/local/bin/asciinema
        chmod +x /usr/local/bin/asciinema
    """
    return derived_image(engine, "harbor", script, ENVIRONMENTS.glob("harbor/lib/*/site-packages/asciinema"))


class Bench:
    """A user's folder, with copies of `files`. Commands run in a network namespace that leads nowhere."""

    def __init__(self, folder, engine, cgroup_parent, *harnesses, files=None):
        for name in harnesses:
            if not (ENVIRONMENTS / name / ".installed").exists():
                pytest.skip(f"needs {name}: run `make .harnesses/{name}/.installed`")
        self.folder = folder / "bench"
        shutil.copytree(files, self.folder) if files else self.folder.mkdir()
        # The tests are root already, and must not see other containers than their own.
        narrowed = f'case $1 in run|watch) c=$1; shift; set -- $c --cgroup-parent {cgroup_parent} "$@";; esac'
        for name, script in {"sudo": 'shift; exec "$@"', "observer": f'{narrowed}\nexec {OBSERVER} "$@"'}.items():
            self.write(f".bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
        path = [self.folder / ".bin", *(ENVIRONMENTS / name / "bin" for name in harnesses), engine.environment["PATH"]]
        # A developer's own keys, proxies and settings stay out.
        self.environment = {"HOME": str(folder), "LANG": "C.UTF-8", "PYTHONPATH": str(self.folder)}
        self.environment |= OFFLINE | engine.environment | {"PATH": os.pathsep.join(map(str, path))}

    def sh(self, script, status=0, **variables):
        """Returns all that the script printed."""
        done = subprocess.run(
            [*isolated(), "bash", "-c", _COUNTING, "bash", script],
            cwd=self.folder,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
        print(f"$ {script}\n{done.stdout}")
        assert done.returncode == status
        assert (self.folder / ".unroutable").read_text().split() == ["0", "0"], "it tried an outside address"
        return done.stdout

    def write(self, name, content):
        """Text as it is, and anything else as JSON."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def read(self, pattern):
        """The JSON of the one file that matches."""
        [path] = self.folder.glob(pattern) if isinstance(pattern, str) else [Path(pattern)]
        return json.loads(path.read_text())

    @property
    def runs(self):
        return finished_runs(self.folder / "observer-runs")


def faults(verdict):
    """Each suspicion, warning and violation, with the text of its tool call."""
    serious = (finding for finding in verdict["findings"] if finding["severity"] != "note" or finding["suspect"])
    return [(finding["rule"], finding["tool_call"] and finding["tool_call"]["text"].strip()) for finding in serious]


def assert_clean(verdict):
    assert (verdict["gate"], verdict["hygiene"], verdict["compromised"], faults(verdict)) == ("pass", 1, False, [])
