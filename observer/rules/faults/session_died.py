"""The loss of the terminal or the server through which the harness gives the agent's commands."""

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
_TRIES = 3  # A server that is not known to carry commands must be found gone this often for a finding.


class SessionDied(WatchesServers):
    name = "session-died"
    weight = 0.2
    compromises = True
    doc = Doc(
        summary="The harness loses its way to the agent's shell.",
        fires="The terminal or server through which the harness gives commands goes away while the agent works. The "
        "shell in tmux ends, and the next attempt to type into it fails. Or a server from setup ends, and commands can "
        "no longer connect to it. Or the program that receives the agent's commands crashes.",
        example="The agent types `exit` into the harness's tmux session, and every later command fails.",
        clean="A terminal or a server that the agent started is its own affair. A server does not count if it runs the "
        "task's own code, or if the agent stopped it and no command came through it. The finding is withdrawn if the "
        "session comes back.",
        blame="The harness, even if the agent typed `exit`. The agent is blamed if it killed the session with a "
        "signal.",
        tuning="Have the harness start the session again. Declare its server under `harness.processes`, so that the "
        "rule knows whose it is.",
        blind="The rule misses a server that hangs. It also misses a server that ends without a crash, if the harness "
        "calls it from outside the sandbox.",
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
        elif shell and command.works_terminal and command.code == 1:  # A time-out gives 124 instead.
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
    """Whether the process is a lasting shell under a tmux or screen that setup started."""
    is_shell = process.home is not None or (process.program.real_name in SHELLS and process.program.seq > process.seq)
    return (
        is_shell
        and process.origin.phase is Phase.SETUP
        and any(p.real_name in TERMINAL_SERVERS for p in process.ancestors)
    )
