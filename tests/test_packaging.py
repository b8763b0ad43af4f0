"""The package as users get it: built from clean sources, and installed outside the checkout."""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from tests.support.machine import CHECKOUT, require_root

SOURCES = (".gitignore", "README.md", "observer", "probes", "pyproject.toml", "tools")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def sources(tmp_path):
    def unwanted(folder, names):
        if folder == str(CHECKOUT):
            return set(names) - set(SOURCES)
        return shutil.ignore_patterns("*.o", "*.so", "__pycache__")(folder, names)

    return shutil.copytree(CHECKOUT, tmp_path / "sources", ignore=unwanted)


@pytest.fixture
def environment(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "environment")
    return tmp_path / "environment"


@pytest.fixture
def no_compiler(tmp_path):
    """Variables with a PATH that has only a shell and small tools."""
    (tmp_path / "bin").mkdir()
    for tool in "awk cat cp ln mkdir rm sed sh sleep sort tr uniq".split():  # noqa: SIM905
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    return {name: value for name, value in os.environ.items() if name not in ("CC", "CLANG")} | {
        "PATH": str(tmp_path / "bin")
    }


def install(environment, *arguments, **options):
    run(sys.executable, "-m", "pip", "--python", environment, "install", "--no-compile", *arguments, **options)


def assert_the_demo_runs(environment, variables):
    require_root()
    output = run(environment / "bin/observer", "demo", cwd=environment, env=variables)
    assert [line.split()[0] for line in output.splitlines() if "hygiene " in line and line[0] != " "] == [
        "PASS",
        "FAIL",
        "PASS",
    ]


def test_a_wheel_built_from_the_sdist_runs_the_demo_with_no_compiler(sources, environment, no_compiler, tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "--target=sdist", cwd=sources)
    shutil.unpack_archive(next(sources.glob("dist/*.tar.gz")), tmp_path / "sdist")
    run(sys.executable, "-m", "hatchling", "build", "--target=wheel", cwd=next(tmp_path.glob("sdist/*")))
    [wheel] = tmp_path.glob("sdist/*/dist/*.whl")
    assert wheel.name.endswith(f"-py3-none-linux_{platform.machine()}.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert not [name for name in archive.namelist() if os.fsencode(tmp_path) in archive.read(name)]

    install(environment, "--only-binary=:all:", wheel, env=no_compiler)
    assert_the_demo_runs(environment, no_compiler)


def test_pip_installs_from_git(sources, environment, no_compiler):
    git = ["git", "-C", sources, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]):
        run(*git, *command)
    install(environment, "--no-deps", f"git+file://{sources}")
    # The wheel's test fetches the dependencies, and this one borrows ours.
    next(environment.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(sources)
    assert_the_demo_runs(environment, no_compiler)


def test_a_build_without_clang_says_what_to_install(sources, no_compiler):
    command = [sys.executable, "-m", "hatchling", "build", "--target=wheel"]
    done = subprocess.run(command, cwd=sources, env=no_compiler, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "clang is not on PATH; on Debian or Ubuntu run `sudo apt-get install clang" in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(sources.glob("dist/*"))


def test_a_failed_compilation_keeps_the_last_good_probes(sources):
    probes = sources / "observer/capture/observer.bpf.o"
    probes.write_bytes(b"good")
    (sources / "probes/observer.bpf.c").write_text("int unfinished(")
    assert subprocess.run([sys.executable, sources / "tools/compile.py"], capture_output=True).returncode == 1
    assert probes.read_bytes() == b"good"
