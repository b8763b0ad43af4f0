"""Reviewing on macOS and Windows. Neither is at hand, so there are stand-ins, their type stubs, and Wine."""

import re
import sys

import pytest

from observer import cli
from tests.install import reviewer
from tests.install.systems import from_conda_forge, inside, pip_install, run, standing_in_for, wine
from tests.support.machine import CHECKOUT

LINUX_PACKAGES = ("daemon", "demo", "sandboxes", "service", "store")
DECIDING = ("dismiss", "confirm")


def assert_the_rest_is_refused_clearly(results):
    by_name = {line.split()[0]: results[line] for line in reviewer.COMMANDS[len(reviewer.SAME_EVERYWHERE) :]}
    for name in cli.LINUX_ONLY:
        status, out, err = by_name[name]
        assert (status, out) == (125, "")
        assert err.startswith(f"observer: `observer {name}` works only on Linux; run it there")
    assert by_name["--help"][1].count("Only on Linux.") == len(cli.LINUX_ONLY)
    assert (by_name["doctor"][0], "-> observe on Linux" in by_name["doctor"][1]) == (125, True)
    for name in ("tail", "mark"):
        assert (by_name[name][0], "HOST:PORT" in by_name[name][2]) == (2, True)


def test_the_reviewer_tries_every_command():
    # `top` needs a terminal. It chooses and reads its runs as `tail` does, and `--help` loads its module.
    assert {line.split()[0] for line in reviewer.COMMANDS} == {*cli.COMMANDS, "--help"} - {"top"}


def test_stand_ins_for_macos_and_windows_get_the_same_results_and_load_nothing_of_linuxs(review_with):
    on_linux = review_with(sys.executable)
    [refusal] = [on_linux[line][2] for line in reviewer.SAME_EVERYWHERE if on_linux[line][0] not in (0, 1, 3)]
    assert "an evaluator takes no marks" in refusal  # That is the server's answer, so the mark did reach it.
    assert all(word in on_linux["tail real --all"][1] for word in ("ECONNREFUSED", "EAGAIN", "SIGBUS"))
    for system in ("darwin", "win32"):
        results = review_with(sys.executable, env=standing_in_for(system))
        for line in (*reviewer.SAME_EVERYWHERE, "client"):
            if line.startswith(DECIDING):  # They print the time.
                assert results[line][0] == 0, results[line]
            else:
                for ours, expected in zip(results[line], on_linux[line], strict=True):
                    assert ours == expected, line
        assert results["files"] == on_linux["files"]
        assert not [name for name in results["modules"] if name.split(".")[1] in LINUX_PACKAGES]
        assert_the_rest_is_refused_clearly(results)


@pytest.mark.installs
@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_no_branch_of_the_portable_code_uses_what_another_system_lacks(system, tmp_path):
    packages = (
        "client evaluator events judge policy review rules secrets trajectories views disk.py recording/reader.py"
    )
    commands = [f"cli/{name.replace('-', '_')}.py" for name in cli.COMMANDS if name not in (*cli.LINUX_ONLY, "doctor")]
    options = [f"cli/options/{name}.py" for name in "choosing connecting deciding following reviewing".split()]  # noqa: SIM905
    paths = [f"observer/{path}" for path in (*packages.split(), *commands, *options, "cli/__init__.py")]
    mypy = [sys.executable, "-m", "mypy", f"--platform={system}", f"--cache-dir={tmp_path}", "--follow-imports=silent"]
    run(*mypy, r"--exclude=client/local\.py", *paths, cwd=CHECKOUT)  # `choosing` calls that one only on Linux.


@pytest.mark.installs
def test_the_pure_wheel_reviews_with_the_python_for_windows(wheels, review_with, tmp_path):
    python, packages = from_conda_forge("python=3.12", "win-64"), tmp_path / "packages"
    for_windows = ["--platform=win_amd64", "--python-version=3.12", "--only-binary=:all:"]
    # pip reads a dependency's conditions as if for this machine, so those that only Windows has are named.
    pip_install(*for_windows, "--target", packages, wheels["any"], "colorama")
    settings = {"WINEPREFIX": tmp_path / "wine", "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
    settings |= {"WINEPATH": f"Z:{python}/Library/bin", "PYTHONPATH": f"Z:{packages}"}
    command = [*inside(wine(), tmp_path, python), *(f"{name}={value}" for name, value in settings.items()), "wine"]

    results = review_with(*command, python / "python.exe", flags=["--separately"])
    on_linux = review_with(sys.executable)
    for line in reviewer.SAME_EVERYWHERE:
        (status, out, err), expected = results[line], on_linux[line]
        assert (status, "Traceback" in err) == (expected[0], False), (line, err)
        if "--json" in line:  # Only the paths of the job's own files differ.
            assert re.sub(r"(runs|nightly|real|__\w)\\\\", r"\1/", out) == expected[1], line
    assert "naïve ✓.txt" in results["tail real --all"][1]
    assert "observer review jobs/nightly observer-runs --trial" in results[reviewer.COMMANDS[1]][1]
    assert results["client"] == on_linux["client"]
    assert results["files"]["events.csv"] == on_linux["files"]["events.csv"]
    assert_the_rest_is_refused_clearly(results)
