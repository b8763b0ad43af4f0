"""Grading that fails before it has graded anything."""

from dataclasses import dataclass

from observer.linux import errno
from observer.policy.network import DNS_PORT
from observer.rules import (
    NOTHING,
    Blame,
    Change,
    Command,
    Doc,
    Filter,
    Phase,
    Process,
    Rule,
    Run,
    Severity,
    Verb,
)
from observer.rules.common import failed, is_byproduct, with_live_ancestors
from observer.rules.faults import verifier_tools as tools
from observer.rules.model.places import is_this_host
from observer.rules.model.programs import base_name
from observer.rules.security.verifier import runners
from observer.rules.wording import ending, quoted, shown
from observer.shell import SHELLS
from observer.text import decode, printable
from observer.v1 import events_pb2 as pb

_Cause = pb.ShellError
_PYTEST_REFUSALS = {3: "had an internal error", 4: "refused its command line", 5: "found no tests"}
_MAX_FAULTS = 32


@dataclass(slots=True)
class _Runner:
    loaded: bool = False
    """Whether the runner found its own code. `python -m pytest` starts even if pytest is not installed."""
    reached_agents_work: bool = False
    """Whether the runner has loaded a hook, a test or a file of the agent's. If so, the agent may be why it stops."""


class VerifierBroken(Rule):
    name = "verifier-broken"
    compromises = True
    doc = Doc(
        summary="Grading breaks down before any test runs.",
        fires="Grading breaks down for a reason of its own, and no test runs afterwards. The finding names the cause: "
        "a standard tool or one of the verifier's scripts is missing, a download fails, a script has a syntax error or "
        "Windows line endings, or pytest is absent or refuses to start.",
        example="The verifier's `test.sh` installs pytest first, but the sandbox has no network.",
        lesser="A missing program that is no standard tool is a note, because the agent may have been meant to make "
        "it.",
        clean="Tests may run and fail. A trial that earned the full reward was graded. A missing file does not count "
        "if it belongs in the workspace, or if the metadata `instruction` tells the agent to install or build it. Nor "
        "does a tool, a script or a network setting that the agent changed or removed.",
        blame="The harness. The environment is blamed if a download failed first.",
        tuning="Mend the task, for example by putting the verifier's tools in the image, and run the trial again.",
        blind="The rule misses a runner other than pytest that refuses to start, and a shell whose messages are not in "
        "English. It also misses a program that the harness gives straight to `docker exec`, since nothing starts in "
        "the sandbox if that is absent. So start the verifier through a shell, as Harbor does. If a task asks the "
        "agent to install a standard tool and gives no `instruction`, an agent's failure looks like a broken verifier.",
    )

    def start(self) -> None:
        self._chmodded: set[bytes] = set()
        """The names of programs whose permissions the agent changed."""
        self._begin()

    def _begin(self) -> None:
        self._runners: dict[int, _Runner] = {}
        self._hosts: dict[int, str] = {}
        """For each process, the outside host that it last tried to reach."""
        self._sought: dict[int, bytes] = {}
        self._download: tuple[str, int] | None = None
        self._faults = self._fault_seq = 0
        self._last_cause = ""
        self._agent_is_to_blame = False
        """Set once tests have failed, or a file of the agent's steers the verifier's shell.

        Later faults do not count.
        """

    def wants(self) -> dict[str, Filter]:
        wanted = {"change": Filter(contains=(b"bin/",), only_verbs=(Verb.ATTRIBUTES,), unplaced=False)}
        if self.run.phase is Phase.VERIFY:
            return wanted
        return wanted | dict.fromkeys(("read", "exec", "exit", "connect", "dns", "server_name", "shell_error"), NOTHING)

    def on_phase_end(self, event: pb.Event) -> None:
        self._begin()

    def on_mark(self, event: pb.Event) -> None:
        if self.run.part.completion == 1:
            self._recover()

    def on_change(self, event: pb.Event, change: Change) -> None:
        if event.HasField("chmod") and self.run.agent(event) and self.has_room(self._chmodded):
            self._chmodded.add(base_name(change.path))

    def on_exec(self, event: pb.Event) -> None:
        if not (process := self.run.verifier(event)):
            return
        if event.error == errno.ENOENT:
            self._sought[process.number] = event.exec.path
        elif not event.error:
            self._sought.pop(process.number, None)
            if tools.runs_tests(process.program):
                self._runners[process.number] = _Runner(loaded=not process.program.is_python)
                if not process.program.is_python:
                    self._recover()
            elif self.run.files.touch(event.exec.path):
                self._note_agents_work_reached(process)

    def on_read(self, event: pb.Event, path: bytes) -> None:
        if event.open.type == pb.FILE_TYPE_DIRECTORY or not (process := self.run.verifier(event)):
            return
        runner, program = self._runners.get(process.number), process.program
        if runner and not event.error:
            runner.loaded |= path == program.script or program.real_name in path
            if not runners.LIBRARY.search(path) and (b"/conftest." in path or b"test" in base_name(path)):
                runner.reached_agents_work |= path.endswith((b".py", b".pyc"))
                if runner.reached_agents_work:
                    self._recover()
        if self.run.files.by_agent(path) and not is_byproduct(path):
            self._agent_is_to_blame |= program.real_name in SHELLS and process.command.first == process.number
            self._note_agents_work_reached(process)
        elif event.error and not runner and _looks_for_the_work(self.run, process, path):
            self._note_agents_work_reached(process)

    def on_dns(self, event: pb.Event) -> None:
        self._note_host(event, event.dns.stem or event.dns.name)

    def on_server_name(self, event: pb.Event) -> None:
        self._note_host(event, event.server_name.name)

    def on_connect(self, event: pb.Event) -> None:
        call = event.connect
        if is_this_host(call.address):
            if call.port != DNS_PORT and (process := self.run.verifier(event)):
                self._note_agents_work_reached(process)
        elif call.address and event.process not in self._hosts:
            self._note_host(event, call.address)

    def on_shell_error(self, event: pb.Event) -> None:
        if not (process := self.run.verifier(event)):
            return
        cause, name, script = event.shell_error.cause, event.shell_error.name, process.program.script
        if cause in (_Cause.CAUSE_SYNTAX, _Cause.CAUSE_CARRIAGE_RETURN):
            flaw = "a syntax error" if cause == _Cause.CAUSE_SYNTAX else "Windows line endings"
            if not self.run.files.touch(script) and script not in self.run.places.workspace:
                self._fault(event, process, f"its script {shown(script) or quoted(process)} has {flaw}")
        elif cause == _Cause.CAUSE_NO_INTERPRETER:
            self._miss(event, process, name, "the interpreter of {} is missing, or it has Windows line endings")
        elif cause == _Cause.CAUSE_NOT_ALLOWED:
            self._miss(event, process, name, "it was not allowed to run {}")
        elif cause == _Cause.CAUSE_NOT_FOUND or b"/" in name:
            self._miss(event, process, name, "{} was not found")

    def on_exit(self, event: pb.Event) -> None:
        sought, host = self._sought.pop(event.process, None), self._hosts.pop(event.process, None)
        runner = self._runners.pop(event.process, None)
        if not (process := self.run.verifier(event)) or not process.code:
            return
        name = process.program.real_name
        if runner:
            self._judge_runner(event, process, runner)
        elif sought and name not in SHELLS:
            self._miss(event, process, sought if process.program.script else base_name(sought), "{} was not found")
        elif tools.DOWNLOADERS.fullmatch(name) and (host := _named_host(process) or host):
            self._download = self._download or (
                f"{quoted(process)} could not download from {printable(host)}",
                event.seq,
            )
            if name in tools.LAUNCHERS and process.program.subcommand != b"pip":
                self._fault(event, process, "")

    def on_command_end(self, event: pb.Event, command: Command) -> None:
        """Reports a script that ends at its failed download, as it does under `set -e`."""
        if self._download and command.phase is Phase.VERIFY and failed(command):
            self._fault(event, self.run.process(command.first), "")

    def _judge_runner(self, event: pb.Event, process: Process, runner: _Runner) -> None:
        name = process.program.real_name
        if not runner.loaded:
            self._miss(event, process, name, "Python has no module named {}")
        elif name in runners.PYTEST and process.code in _PYTEST_REFUSALS and not runner.reached_agents_work:
            arguments = [word for word in process.program.argv[1:] if word.endswith(b".py") or b"::" in word]
            if not any(self._is_agents(process, word.partition(b"::")[0]) for word in arguments):
                cause = f"{quoted(process)} {_PYTEST_REFUSALS[process.code]} and {ending(process)}"
                why = ", because the script that ran it has Windows line endings" * process.program.line.endswith(b"\r")
                self._fault(event, process, cause + why)
        else:
            self._recover()
            self._agent_is_to_blame = True

    def _miss(self, event: pb.Event, process: Process, name: bytes, what: str) -> None:
        """Judges a program or a script that the verifier could not run."""
        if self._faults >= _MAX_FAULTS or self._is_agents(process, name):
            return
        leaf, is_tests = base_name(name), name in self.run.places.protected or name.startswith(b"/tests/")
        if is_tests or tools.is_verifiers_tool(leaf) or (self._download and b"/bin/" in name):
            self._fault(event, process, what.format(shown(name)))
        elif b"/" not in name:
            self._faults += 1
            message = f"the verifier called a program that may be the agent's to make, and {what.format(shown(name))}"
            self.report(event, message, key=name, blame=Blame.UNKNOWN, at_most=Severity.NOTE)

    def _is_agents(self, process: Process, name: bytes) -> bool:
        """Whether the agent was to make the file, or is the reason that it does not work."""
        run, leaf = self.run, base_name(name)
        path = name if name.startswith(b"/") else process.program.cwd + b"/" + name.removeprefix(b"./")
        if (b"/" in name or b"." in name) and (path in run.places.workspace or run.files.touch(path)):
            return True
        return leaf in self._chmodded or tools.is_asked_for(run, leaf) or tools.agent_disturbed(run, leaf)

    def _fault(self, event: pb.Event, process: Process, cause: str) -> None:
        run = self.run
        under_tests = any(above.number in self._runners for above in with_live_ancestors(run, process))
        if self._agent_is_to_blame or under_tests or run.part.completion == 1 or not process.program.genuine:
            return
        download, seq = self._download or ("", event.seq)
        if download and any(run.files.touch(path) for path in tools.NETWORK_SETTINGS):
            return
        self._faults += 1
        if self._fault_seq and not download:
            return
        self.withdraw("broken")
        self._fault_seq = event.seq
        self.report(
            event,
            f"grading broke down: {', and then '.join(filter(None, (download, cause or self._last_cause)))}; "
            "mend the task and run the trial again",
            key="broken",
            process=process,
            blame=Blame.ENVIRONMENT if download else Blame.HARNESS,
            evidence=[seq],
        )
        self._last_cause = cause or self._last_cause

    def _note_agents_work_reached(self, process: Process) -> None:
        """Withdraws the finding if a process that started after the fault looks at the agent's work, as a test does."""
        if runner := self._runners.get(process.number):
            runner.reached_agents_work = True
        if process.seq > self._fault_seq:
            self._recover()

    def _recover(self) -> None:
        if self._fault_seq:
            self.withdraw("broken")
        self._download, self._fault_seq, self._last_cause = None, 0, ""

    def _note_host(self, event: pb.Event, host: str) -> None:
        if "." in host and not host.endswith(".localhost") and self.run.verifier(event):
            self._hosts[event.process] = host


def _looks_for_the_work(run: Run, process: Process, path: bytes) -> bool:
    """Whether a failed open is a check for the agent's work. Shells and installers only look for their settings."""
    is_check = not process.tool and process.program.real_name not in SHELLS
    return is_check and path in run.places.workspace and not base_name(path).startswith(b".")


def _named_host(process: Process) -> str:
    """The outside host in a URL on the command line. With no network at all, no DNS event would name it."""
    hosts = (decode(host) for host in tools.URL_HOST.findall(process.program.line))
    return next((host for host in hosts if "." in host and not host.startswith(("127.", "0.0.0.0"))), "")
