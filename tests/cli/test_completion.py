import os
import subprocess
from pathlib import Path

import pytest

from tests.support.machine import OBSERVER
from tests.support.serving import command

# compopt works only at a real prompt. With "default", the shell offers files.
PRESS_TAB = """
    source <(observer completion bash 2>/dev/null)
    compopt() { echo "$2"; }
    COMP_WORDS=(observer "$@") COMP_CWORD=$#
    $(complete -p observer | sed 's/.*-F \\([^ ]*\\).*/\\1/') observer
    echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["dae"], ["daemon"]),
        (["daemon", "--config", "absent", "--retain-"], ["--retain-size", "--retain-age"]),
        (["run", "--policy", "str"], ["strict"]),
        (["run", "--policy", "./"], ["default"]),
        (["audit", ""], ["default"]),
        (["mark", "box", "--phase", "v"], ["verify"]),
    ],
)
def test_bash_completes(words, offered):
    path = f"{Path(OBSERVER).parent}:{os.environ['PATH']}"
    assert (
        subprocess.check_output(["bash", "-c", PRESS_TAB, "bash", *words], env={"PATH": path}, text=True).split()
        == offered
    )


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_their_own_script(shell):
    assert f"_OBSERVER_COMPLETE={shell}_complete" in command("completion", shell).stdout
