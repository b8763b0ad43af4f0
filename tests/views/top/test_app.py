import asyncio
import re
import time

import pytest

from observer.views.source import Live, Replay
from observer.views.top import board as board_module
from observer.views.top.app import Top
from observer.views.top.board import Board
from tests.support.builders import Story
from tests.support.machine import PATIENCE
from tests.support.serving import Served, begin, end, story
from tests.support.views import HOSTILE, TYPED, TYPED_RESULTS, cheating, invoke, saved, typing

SIZES = [(80, 24), (160, 48)]


def screen(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


async def seen(pilot, *texts):
    deadline = time.monotonic() + PATIENCE
    while not all(text in screen(pilot.app) for text in texts):
        assert time.monotonic() < deadline, screen(pilot.app)
        await asyncio.sleep(0.05)
    return screen(pilot.app)


def drive(source, size, script):
    async def session():
        async with Top(Board(source)).run_test(size=size) as pilot:
            await script(pilot)

    asyncio.run(session())


@pytest.mark.parametrize("size", SIZES)
def test_the_cause_is_on_the_first_screen_and_keys_reach_the_rest(tmp_path, size):
    runs = [saved(tmp_path, Story(run_id="run-2", name="honest").end()), saved(tmp_path, cheating())]

    async def script(pilot):
        await seen(pilot, "FAIL", "PASS", "cp read the protected file /tests/answer", "└ cp notes/answer out")
        shown = await seen(pilot, "▄▄▄ 50%", "3.0 MiB", "q quit", "a all")
        assert ("example.org:443" in shown) == (size[0] > 80) and "ln -s" not in shown
        await pilot.press("a")
        await seen(pilot, "ln -s /tests notes")
        await pilot.press("d")
        await seen(pilot, "9 socket")
        await pilot.press("c")
        await seen(pilot, "example.org:443", "2.1 KiB")
        await pilot.press("s", "down")
        assert "example.org" not in await seen(pilot, "Findings of honest", "The agent broke no rule")

    drive(Replay(runs), size, script)


def test_typed_commands_come_first_with_their_status_and_without_the_terminal_above_them(tmp_path):
    async def script(pilot):
        await seen(pilot, "$ cd /workspace")
        await pilot.press("a")
        shown = await seen(pilot, "ended ones too", "└ make", "└ cc a.c")
        assert re.findall(r"│ +\$ (.*?)  +(done|exit \d)", shown) == list(zip(TYPED, TYPED_RESULTS, strict=True))[::-1]
        assert "capture-pane" not in shown and shown.index("tmux new") > shown.index("$ cd /workspace")

    drive(Replay([saved(tmp_path, typing())]), SIZES[1], script)


def test_a_live_run_changes_the_screen_and_a_lost_observer_is_told(tmp_path, exits):
    served, told = Served(exits, tmp_path / "runs"), story()

    async def script(pilot):
        await seen(pilot, "Waiting for a sandbox")
        run = begin(served.store, told)
        await seen(pilot, "pass so far", "sleep 600", "1 live")
        told.step("cat").read("/tests/answer").exit()
        run.append(told.events[-4:])
        await seen(pilot, "FAIL", "cat read the protected file")
        end(run, told)
        await seen(pilot, "0 live, 1 ended")
        await asyncio.to_thread(served.stop)
        await seen(pilot, "not live", "FAIL")

    drive(Live(served.client), SIZES[0], script)


def test_hostile_text_is_neither_markup_nor_an_escape(tmp_path):
    told = cheating(HOSTILE)
    told.events[0].run_start.name = "[/][red]\x1b[2J"

    async def script(pilot):
        shown = await seen(pilot, "Findings of [/][red]\\x1b[2J", "<script>[red]")
        assert "\x1b" not in shown and "\u202e" not in shown

    drive(Replay([saved(tmp_path, told)]), SIZES[1], script)


def test_a_full_board_drops_passes_before_failures(tmp_path, monkeypatch):
    monkeypatch.setattr(board_module, "MAX_ENDED", 2)
    stories = [cheating(run_id="cheat"), *(Story(run_id=name).end() for name in "abc")]
    board = Board(Replay([saved(tmp_path, told) for told in stories]))
    board.follow()
    with board.held() as runs:
        assert (list(runs), board.dropped, board.error) == (["cheat", "c"], 2, None)


def test_it_needs_a_terminal(tmp_path):
    status, _, complaint = invoke("top", saved(tmp_path, cheating()))
    assert (status, "observer tail" in complaint) == (2, True)


def test_a_sandbox_in_setup_is_inconclusive_only_if_it_ends_there(tmp_path, exits):
    served, told = Served(exits, tmp_path / "runs"), Story(phase="setup")

    async def script(pilot):
        run = begin(served.store, told)
        shown = await seen(pilot, "in setup", "The agent has not begun yet")
        assert "INCONCLUSIVE" not in shown and "never_left_setup" not in shown
        end(run, told)
        await seen(pilot, "INCONCLUSIVE", "never left setup")

    drive(Live(served.client), SIZES[0], script)


@pytest.mark.parametrize("size", SIZES)
def test_names_are_whole_where_there_is_room_and_keep_their_ends_elsewhere(tmp_path, size):
    name, trial = "count-dataset-tokens__aB3dE7x__env-main-1", "count-dataset-tokens__aB3dE7x"
    told = story(cheats=True, name=name, trial=trial)
    told.emit("stop", action="ACTION_KILL", rule="protected-read", delay_ns=30_000_000)

    async def script(pilot):
        shown = await seen(pilot, "FAIL", "the observer killed the sandbox 30 ms after")
        [row] = [line.split() for line in shown.splitlines() if "FAIL" in line]
        if size[0] > 80:
            assert row[2:4] == [name, trial] and "killed" in row
        else:
            assert row[2].startswith("count-") and row[2].endswith("E7x__env-main-1") and "protected-read," in row

    drive(Replay([saved(tmp_path, told.end())]), size, script)


def test_the_newest_command_stays_in_sight_as_commands_come(tmp_path, exits):
    served, told = Served(exits, tmp_path / "runs"), story()

    async def script(pilot):
        run = begin(served.store, told)
        await seen(pilot, "$ bash")
        known = len(told.events)
        for number in range(40):
            told.step(f"job {number}").exit()
        told.step("cat").read("/tests/answer").exit()  # A finding has the screen drawn at once.
        run.append(told.events[known:])
        await seen(pilot, "FAIL")
        await pilot.pause()
        assert (pilot.app.query_one("#processes").cursor_row, "$ job 39" in screen(pilot.app)) == (0, True)

    drive(Live(served.client), SIZES[0], script)
