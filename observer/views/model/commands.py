"""What a verdict says of the agent's commands, arranged for looking up."""

from observer.evaluator import Verdict
from observer.evaluator.verdict import CommandSummary


class CommandIndex:
    """Indexes the verdict's commands. Views do not work them out, because the policy decides what a command is."""

    def __init__(self, verdict: Verdict | None = None) -> None:
        commands, steps = (verdict.commands, verdict.steps) if verdict else ((), ())
        self.by_seq: dict[int, CommandSummary] = {command.seq: command for command in commands}
        """The commands by the event that began each: a step's start, a shell's input, or the exec of a spawned shell.
        """
        self.by_number = {command.number: command for command in commands}
        self.housekeeping = {step.step for step in steps if step.housekeeping}
        """The steps in which the harness only typed into a terminal, read a terminal, or maintained its own tools."""
        self.other_steps = [step for step in steps if not step.housekeeping and step.seq not in self.by_seq]
        """Setup, verification, and the steps that start a lasting shell or an installed agent."""
