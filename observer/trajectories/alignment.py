"""Tells which tool call gave each of a run's commands, by their text, their order and their times."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from observer.evaluator.verdict import Verdict
from observer.rules import Actor, Source
from observer.trajectories.model import ToolCall
from observer.trajectories.spelling import CallIndex, Place

SLACK_SECONDS = 0.05
"""How far the harness's clock and the recording's may differ."""

_MAX_CANDIDATES = 64


@dataclass(frozen=True, eq=False)
class Given:
    """A command that the agent gave. In a run of release 1 it may be a step, which has no `number`."""

    number: int | None
    step: int
    source: Source
    text: str
    started: float
    finished: float | None


def commands_of(run: Verdict) -> list[Given]:
    """A run's commands in order. A verdict of release 1 lists none, so its steps stand in for them."""
    commands = [Given(c.number, c.step, c.source, c.command, c.started, c.finished) for c in run.commands]
    if all(command.source is Source.STEP for command in commands):
        listed = {command.step for command in commands}
        steps = (step for step in run.steps if step.actor is Actor.AGENT and step.step not in listed)
        commands += (Given(None, s.step, Source.STEP, s.command, s.started, s.finished) for s in steps)
    return sorted(commands, key=lambda command: command.started)


def could_hold(call: ToolCall, time: float, slack: float = SLACK_SECONDS) -> bool:
    return (call.started or 0) - slack <= time <= (call.finished or math.inf) + slack


class _Chain(NamedTuple):
    """The last link in a chain of matches that keeps the order of both the commands and the calls."""

    merit: tuple[int, int, int]
    command: int
    place: Place
    before: "_Chain | None"


class Alignment:
    """Matches as many commands to calls as their order allows. Times only break ties, since logs may be imprecise."""

    def __init__(self, index: CallIndex, commands: Sequence[Given]) -> None:
        self._index, self._commands = index, commands
        self._candidates = self._find_candidates()
        self.calls = self._align(prefer=-1)
        """The index of each command's call."""

    @property
    def variety(self) -> int:
        """How many different commands have a call."""
        return len({command.text for command in self.calls})

    @property
    def fits(self) -> bool:
        """Whether most calls, or else most commands, have their counterpart."""
        listed = sum(command.number is not None for command in self._commands) or len(self._commands)
        most_commands = self.variety > 1 and 2 * len(self.calls) > listed
        return most_commands or 2 * len(set(self.calls.values())) > len(self._index.calls)

    def doubtful(self) -> set[Given]:
        """The commands that another call would match equally well."""
        other = self._align(prefer=1)
        return {command for command, call in self.calls.items() if other.get(command) != call}

    def _find_candidates(self) -> list[dict[Place, int]]:
        """For each command, the places in calls that contain its text, and how well each place suits it."""
        keys = [(command.text, command.source is Source.TYPED) for command in self._commands]
        totals, seen, candidates = Counter(keys), Counter[tuple[str, bool]](), []
        places = {(text, typed): self._index.places(text, typed=typed) for text, typed in totals}
        for command, key in zip(self._commands, keys, strict=True):
            # Among very many equal calls, the tenth command of a hundred is looked for about a tenth of the way in.
            middle = len(places[key]) * seen[key] // totals[key]
            first = max(0, min(middle - _MAX_CANDIDATES // 2, len(places[key]) - _MAX_CANDIDATES))
            candidates.append({at: self._suits(command, at) for at in places[key][first : first + _MAX_CANDIDATES]})
            seen[key] += 1
        return candidates

    def _suits(self, command: Given, place: Place) -> int:
        call = self._index.calls[place.call]
        # A shell reads what was typed ahead only when it is free, so a command may be late but never early.
        not_early = (call.started or 0) <= command.started + SLACK_SECONDS
        timely = could_hold(call, command.started) + could_hold(call, command.started, slack=0)
        return 2 * (not_early + timely) + self._index.is_whole(place, command.text)

    def _align(self, prefer: int) -> dict[Given, int]:
        """Finds the best chain. Among equals, `prefer` picks the earliest (-1) or the latest (1).

        `best` is a Fenwick tree over the places.
        """
        ranks = {place: rank for rank, place in enumerate(sorted(set[Place]().union(*self._candidates)), 1)}
        best: dict[int, _Chain] = {}
        for number, candidates in enumerate(self._candidates):
            for place in reversed(candidates):  # In reverse, a command cannot extend its own chain.
                before = _best_up_to(best, rank := ranks[place] - 1)
                count, suits, position = before.merit if before else (0, 0, 0)
                merit = (count + 1, suits + candidates[place], position + prefer * (rank + number))
                chain, node = _Chain(merit, number, place, before), rank + 1
                while node <= len(ranks):
                    if node not in best or best[node].merit < merit:
                        best[node] = chain
                    node += node & -node
        chosen, link = {}, _best_up_to(best, len(ranks))
        while link:
            chosen[link.command], link = link.place, link.before
        self._add_unordered(chosen, prefer)
        return {self._commands[number]: place.call for number, place in sorted(chosen.items())}

    def _add_unordered(self, chosen: dict[int, Place], prefer: int) -> None:
        """Matches the remaining commands in any order, as parallel calls and a subagent's are logged out of order."""
        taken = set(chosen.values())
        for number, candidates in enumerate(self._candidates):
            if number not in chosen and (free := candidates.keys() - taken):
                *_, chosen[number] = max((candidates[place], prefer * place.call, place) for place in free)
                taken.add(chosen[number])


def _best_up_to(best: dict[int, _Chain], node: int) -> _Chain | None:
    found = None
    while node:
        if node in best and (found is None or found.merit < best[node].merit):
            found = best[node]
        node &= node - 1
    return found
