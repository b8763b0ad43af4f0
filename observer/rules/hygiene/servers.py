"""Follows the servers that the harness started, so that a rule can tell when a command failed for want of one."""

from dataclasses import dataclass

from observer.bounded import forget_oldest
from observer.linux import errno
from observer.rules import Actor, Command, Phase, Process, Rule
from observer.rules.common import ENDING_SIGNALS, is_harness_program
from observer.rules.hygiene.jobs import Address
from observer.rules.model.command_lines import TERMINAL_SERVERS
from observer.rules.model.places import is_this_host
from observer.v1 import events_pb2 as pb

_GONE = (errno.ECONNREFUSED, errno.ENOENT)
_MAX_TRACKED = 1000


@dataclass(slots=True, eq=False)
class Server:
    process: Process
    seq: int
    killer: Process | None = None
    """The agent's process that signalled the server to end, if one did."""
    called_by_agent_ns: int = 0

    @property
    def is_terminal(self) -> bool:
        return self.process.program.real_name in TERMINAL_SERVERS


class WatchesServers(Rule):
    def start(self) -> None:
        self._servers: dict[Address, Server] = {}
        self._refused: dict[int, Server] = {}
        """The server that each command found gone, by the command's number."""

    def on_listen(self, event: pb.Event) -> None:
        if event.error:
            return
        address, process = event.listen.port or event.listen.path, self.run.process(event.process)
        if earlier := self._servers.pop(address, None):
            self.server_is_back(earlier)
        if process.command.phase is Phase.SETUP or is_harness_program(self.run, process):
            self._servers[address] = Server(process, event.seq)
            forget_oldest(self._servers, _MAX_TRACKED)

    def on_signal(self, event: pb.Event) -> None:
        call = event.signal
        if self._servers and call.explicit and call.signal in ENDING_SIGNALS and not event.error:
            for server in self._servers.values():
                if server.process.number == call.target:
                    server.killer = self.run.agent(event)

    def on_connect(self, event: pb.Event) -> None:
        call = event.connect
        if not (server := self._servers.get(call.port or call.path)) or not _is_local(call):
            return
        process = self.run.process(event.process)
        if event.error in _GONE and not server.process.alive:
            self._refused[process.command.number] = server
            forget_oldest(self._refused, _MAX_TRACKED)
        elif self.run.actor(process) is Actor.AGENT:
            server.called_by_agent_ns = event.time_ns

    def server_is_back(self, server: Server) -> None:
        """Called when a process listens again at the address of a server that had gone."""

    def missed_server(self, command: Command) -> Server | None:
        """The harness's server that the command found gone. A server that runs the task's own code does not count."""
        server = self._refused.get(command.number)
        if not server or self.is_harness_channel(server):
            return server
        process = server.process
        is_tasks = (process.program.script or process.program.path) in self.run.places.workspace
        was_told_to_stop = server.killer or (process.code == 0 and server.called_by_agent_ns)
        return None if is_tasks or was_told_to_stop else server

    def is_harness_channel(self, server: Server) -> bool:
        """Whether the agent's commands come through the server, or the policy says that it is the harness's."""
        return server.is_terminal or server.process.command.hosts_others or is_harness_program(self.run, server.process)


def _is_local(call: pb.Endpoint) -> bool:
    return not call.address or is_this_host(call.address)
