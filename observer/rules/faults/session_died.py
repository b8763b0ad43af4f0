"""The harness's way to the agent's shell is gone."""

from collections import Counter

from observer.linux import signal
from observer.rules import Blame, Command, Doc, Phase, Process
from observer.rules.common import failed
from observer.rules.hygiene.servers import Server, WatchesServers
from observer.rules.model.command_lines import TERMINAL_SERVERS
from observer.rules.wording import ending, quoted
from observer.shell import SHELLS
from observer.v1 import events_pb2 as pb

_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)
_TRIES = 3  # A server that no command is known to come through must be missed this often.


class SessionDied(WatchesServers):
    name = "session-died"
    weight = 0.2
    compromises = True
    doc = Doc(
        fires="The harness's terminal or server has gone while the agent works: the shell in tmux ended, and the next "
        "attempt to type into it fails; a server from setup ended, and commands are refused by it; or the program "
        "through which the agent's commands come crashed. The failed attempts are then no `doom-loop`.",
        clean="A terminal or a server that the agent started. A server that runs the task's own code, or that the "
        "agent stopped and through which no command came. The finding is withdrawn if the session comes back.",
        blame="The harness, also when the agent typed `exit`. The agent, if it killed the session with a signal.",
        tuning="`harness.processes`.",
        blind="A server that hangs. One that the harness calls from outside, and that ends without a crash.",
    )

    def start(self) -> None:
        super().start()
        self._last_shell: Process | None = None
        """The terminal's shell that ended last, until a command is typed into another."""
        self._killers: dict[int, Process | None] = {}
        self._misses: Counter[Server] = Counter()

    def on_signal(self, event: pb.Event) -> None:
        super().on_signal(event)
        target = self.run.process(event.signal.target)
        if event.signal.signal == signal.SIGKILL and _is_terminals_shell(target) and self.has_room(self._killers):
            self._killers[target.number] = self.run.agent(event)

    def on_exit(self, event: pb.Event) -> None:
        if self.run.phase is not Phase.AGENT:
            return
        process = self.run.process(event.process)
        if _is_terminals_shell(process):
            self._last_shell = process
        elif process.code or process.signal in _CRASHES:
            for server in self._servers.values():
                if server.process is process and self.is_harness_channel(server) and not server.is_terminal:
                    self._report(event, server, process, server.killer, "no more commands could come through it")

    def on_shell_input(self, event: pb.Event) -> None:
        if self._last_shell and event.shell_input.terminal:
            self.withdraw("terminal")
            self._last_shell = None

    def on_command_end(self, event: pb.Event, command: Command) -> None:
        if self.run.phase is not Phase.AGENT or not (failed(command) or command.number in self._refused):
            return
        server, shell = self.missed_server(command), self._last_shell
        effect = f"{quoted(command)} then failed"
        if server and server.is_terminal:
            gone = shell if shell and not server.killer else server.process
            self._report(event, "terminal", gone, server.killer or self._killers.get(gone.number), effect)
        elif server:
            self._misses[server] += 1
            if self.is_harness_channel(server) or self._misses[server] >= _TRIES:
                self._report(event, server, server.process, server.killer, effect)
        elif shell and command.works_terminal and command.code == 1:  # `timeout ... tmux wait` gives 124.
            self._report(event, "terminal", shell, self._killers.get(shell.number), effect)

    def server_is_back(self, server: Server) -> None:
        self.withdraw("terminal" if server.is_terminal else server)

    def _report(self, event: pb.Event, key: object, gone: Process, killer: Process | None, effect: str) -> None:
        if gone.home:
            what = f"the shell in the harness's terminal {ending(gone)} at {quoted(gone.command)}"
        else:
            what = f"the harness's {'terminal' if key == 'terminal' else 'server'} {quoted(gone)} {ending(gone)}"
        remedy = f"{quoted(killer)} had killed it" if killer else "the harness should start it again"
        self.report(
            event,
            f"{what}, and {effect}; {remedy}",
            key=key,
            process=killer or gone,
            blame=Blame.AGENT if killer else Blame.HARNESS,
            evidence=[gone.seq, gone.command.seq],
        )


def _is_terminals_shell(process: Process) -> bool:
    """A lasting shell below a tmux or screen that setup started."""
    is_shell = process.home is not None or (process.program.real_name in SHELLS and process.program.seq > process.seq)
    return (
        is_shell
        and process.origin.phase is Phase.SETUP
        and any(p.real_name in TERMINAL_SERVERS for p in process.ancestors)
    )
