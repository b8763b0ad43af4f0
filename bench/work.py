"""The workloads, and the folder that they run in."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).parent
FILES = 20_000  # as in loops.c

AGENT = ["bash", str(HERE / "agent.sh"), sys.executable]


def prepare(folder: Path) -> None:
    subprocess.run(["cc", "-O2", "-Wall", "-Werror", "-o", folder / "loops", HERE / "loops.c"], check=True)
    (folder / "files").mkdir()
    for number in range(FILES):
        (folder / "files" / str(number)).touch()
    project = folder / "project"
    for package in ("asyncio", "email", "json", "logging", "unittest", "xml"):
        source = Path(sysconfig.get_path("stdlib"), package)
        shutil.copytree(source, project / "lib" / package, ignore=shutil.ignore_patterns("__pycache__", "test"))
    for name in ("src", "tests"):
        (project / name).mkdir()
    parts = [f"part{number}" for number in range(12)]
    for part in parts:
        headers = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string", "unistd", "pthread"))
        (project / f"src/{part}.c").write_text(f'{headers}int {part}(void) {{ puts("{part}"); return 1; }}\n')
    (project / "src/main.c").write_text("int part0(void);\nint main(void) { return part0() != 2; }\n")
    (project / "src/Makefile").write_text(f"CFLAGS = -O2\nmain: main.o {' '.join(f'{part}.o' for part in parts)}\n")
    (project / "tests/test_main.py").write_text(
        "import subprocess, pytest\n@pytest.mark.parametrize('n', range(20))\n"
        "def test_main(n):\n    subprocess.run(['src/main'], check=True)\n"
    )


def loop(name: str, amount: int) -> list[str]:
    return ["./loops", name, str(amount)]


def parse_loop(output: str) -> tuple[int, float]:
    """How many operations a loop made, and in how many seconds."""
    operations, seconds = output.split()
    return int(operations), float(seconds)


def seconds_each(output: str) -> float:
    """How long one operation of a loop took."""
    operations, seconds = parse_loop(output)
    return seconds / operations
