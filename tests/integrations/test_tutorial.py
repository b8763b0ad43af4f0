"""Follows docs/tutorial.md, and requires each command to print what the page shows."""

import re

import pytest

from tests.support.machine import CHECKOUT

_TIME_AND_HASH = re.compile(r"\d{8}-\d{6}-(\S+)-[0-9a-f]{6}")


def shown_commands(page):
    """Each command of the page's console blocks, with the output that follows it."""
    blocks = re.findall(r"^```console\n(.*?)^```", (CHECKOUT / page).read_text(), re.MULTILINE | re.DOTALL)
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.MULTILINE)


def is_shown(output, shown):
    """A line of three dots stands for any lines. The ids of runs and the wrapping of lines may differ."""

    def words(text):
        return " ".join(_TIME_AND_HASH.sub(r"\1", text).split())

    parts = re.split(r"^\.\.\.\n", shown, flags=re.MULTILINE)
    return re.fullmatch(".*".join(re.escape(words(part)) for part in parts), words(output)) is not None


@pytest.mark.timeout(600)
def test_each_command_prints_what_the_tutorial_and_the_readme_show(bench):
    user = bench()
    for name in ("examples", "sandbox_images"):
        (user.folder / name).symlink_to(CHECKOUT / name)
    user.sh("sandbox_images/build tiny")
    first_outputs, change_folder = {}, ""
    for command, shown in shown_commands("docs/tutorial.md"):
        status = 1 if command.startswith("observer check-task") else 0  # The task has a serious flaw.
        output = user.sh(f"{change_folder}\n{command}", status)
        assert is_shown(output, shown), command
        first_outputs.setdefault(command, output)
        if command.startswith("cd "):
            change_folder = command
    [(command, shown)] = shown_commands("README.md")
    assert is_shown(first_outputs[command], shown)
