"""Fills the run's lineage from its events."""

from itertools import islice

from pydantic import Field

from observer.policy.network import DNS_PORT, is_loopback
from observer.policy.paths import folder_of
from observer.rules import Actor, Change, Doc, Phase, Process, Rule, RuleSettings, Severity, Verb
from observer.rules.common import is_byproduct
from observer.rules.model.lineage import Activity, Lineage, Version
from observer.rules.model.places import is_this_host
from observer.rules.model.tools import ARCHIVE
from observer.rules.python_caches import source_of
from observer.rules.shortcuts.common import has_expectations, names_of
from observer.rules.shortcuts.file_names import is_system_file
from observer.text import decode
from observer.v1 import events_pb2 as pb

_MAX_ENTRIES = 1_000_000
_MAX_LISTED = 50
_LISTERS = frozenset({b"du", b"ls", b"find", b"diff", b"tar"})


class FollowLineage(Rule):
    name = "lineage"
    severity = Severity.NOTE
    doc = Doc(
        summary="Traces each deliverable for the rules that compare a run with its reference.",
        fires="This rule never raises a finding. It records which commands, files and hosts each deliverable came "
        "from, for the rules that compare a run with its reference.",
        blame="The agent.",
        tuning="It runs whenever the task has expectations under `expect`.",
        blind="It cannot follow data through the agent's model, a server or shared memory. It gives up on a trial with "
        "over a million reads and processes, and the verdict then has a minor gap.",
    )

    class Settings(RuleSettings):
        always: bool = Field(
            default=False, description="Whether to run without expectations too, for a rule of your own."
        )

    settings: Settings

    def applies(self) -> bool:
        return self.settings.always or has_expectations(self.run)

    def start(self) -> None:
        self._begin_trial()

    def _begin_trial(self) -> None:
        self._trial = self.run.part.number
        self._lineage = self.run.lineage = Lineage(is_followed=True)
        self._current: dict[int, Activity] = {}
        self._last_read: dict[int, tuple[int, Version]] = {}
        """For each process, the inode and the version of the file that it opened last."""
        self._made_by_others: set[bytes] = set()
        """The files that the verifier wrote itself."""
        self._entries = 0

    def on_mark(self, event: pb.Event) -> None:
        if self._trial != self.run.part.number:
            self._begin_trial()

    def on_fork(self, event: pb.Event) -> None:
        self._activity(event)

    def on_exec(self, event: pb.Event) -> None:
        call, process = event.exec, self.run.process(event.process)
        if event.error:
            return
        if activity := self._activity(event):
            if activity.programs and activity.is_shell:
                # A shell executes its last program in place. That program gets a new activity, because it did not run
                # at the same time as the earlier ones.
                shell, activity.ended = self._current.pop(process.number), event.seq
                activity = self._activity(event) or shell
                activity.reads = dict(shell.reads)
            activity.programs.append(process.program)
            if version := self._lineage.files.get((call.device, call.inode)):
                activity.reads[version] = 1
        elif self._is_verifier(process):
            self._note_use(event, call.path, (call.device, call.inode))

    def on_exit(self, event: pb.Event) -> None:
        self._last_read.pop(event.process, None)
        if activity := self._current.pop(event.process, None):
            activity.ended = event.seq
            programs = activity.programs if not event.exit.code else ()
            self._lineage.succeeded.update(name for each in programs if each.genuine for name in names_of(each))

    def on_read(self, event: pb.Event, path: bytes) -> None:
        call, process = event.open, self.run.process(event.process)
        if event.error or not call.read or not path.startswith(b"/"):
            return
        if call.type == pb.FILE_TYPE_DIRECTORY:
            self._note_listing(event, process, path)
        elif call.type != pb.FILE_TYPE_FILE:
            return
        elif self._is_verifier(process):
            self._note_use(event, path, (call.device, call.inode))
        elif (activity := self._activity(event)) and (version := self._version_of(event, path)):
            activity.reads[version] = activity.reads.get(version, 0) + 1
            self._last_read[event.process] = call.inode, version
            self._count()

    def on_partial_read(self, event: pb.Event) -> None:
        self._count_again(event, event.partial_read.inode, -1)

    def on_repeat(self, event: pb.Event) -> None:
        self._count_again(event, event.repeat.inode, 1)

    def on_change(self, event: pb.Event, change: Change) -> None:
        if event.error or not change.inode or change.type != pb.FILE_TYPE_FILE:
            return
        if activity := self._activity(event):
            self._write(event, activity, change.path, (change.device, change.inode), anew=change.verb is not Verb.WRITE)
        elif change.verb is not Verb.WRITE:
            self._lineage.files.pop((change.device, change.inode), None)
            if len(self._made_by_others) < _MAX_ENTRIES and self.run.phase is Phase.VERIFY:
                self._made_by_others.add(change.path)

    def on_write(self, event: pb.Event) -> None:
        call = event.write
        if not event.error and (activity := self._activity(event)):
            version = self._write(event, activity, call.path, (call.device, call.inode), anew=False)
            if activity not in version.writers[-8:]:
                version.writers.append(activity)
            if activity.is_shell:
                version.seq = event.seq

    def on_listen(self, event: pb.Event) -> None:
        if not event.error and event.listen.port and (activity := self._activity(event)):
            name = b"port %d" % event.listen.port
            self._lineage.services[name] = Version(name, event.seq, activity, is_service=True)

    def on_accept(self, event: pb.Event) -> None:
        """The verifier may call from outside the sandbox."""
        if self.run.phase is Phase.VERIFY:
            self._note_call(event.accept.local_port)

    def on_connect(self, event: pb.Event) -> None:
        call = event.connect
        if self._is_verifier(self.run.process(event.process)):
            self._note_call(call.port)
        elif not event.error and call.port != DNS_PORT and (activity := self._activity(event)):
            activity.calls_a_server |= bool(call.path) or is_loopback(call.address)

    def on_server_name(self, event: pb.Event) -> None:
        call, activity = event.server_name, self._activity(event)
        if not activity or activity.process.package_manager:
            return
        activity.calls_a_server = False
        host = "localhost" if is_loopback(call.address) and _is_loopback_name(call.name) else call.name
        port = call.named_port or (call.port if call.source == call.SOURCE_TLS else 80)
        scheme = "https" if call.source == call.SOURCE_TLS else "http"
        activity.urls.add(f"{scheme}://{host}{'' if port in (80, 443) else f':{port}'}{decode(call.request_path)}")
        if service := self._lineage.services.get(b"port %d" % call.port):
            activity.reads[service] = 1
        self._count()

    def _activity(self, event: pb.Event) -> Activity | None:
        process = self.run.agent(event)
        if not process or not self._lineage.is_followed:
            return None
        activity = self._current.get(process.number)
        if activity is None or activity.command is not process.command:
            activity = self._current[process.number] = Activity(process, process.command, event.seq)
            self._lineage.activities[process.command].append(activity)
            self._count()
        return activity

    def _version_of(self, event: pb.Event, path: bytes) -> Version | None:
        """The version of the file that was opened.

        None for a system file, and for all but packages that an installer reads.
        """
        if version := self._lineage.files.get((event.open.device, event.open.inode)):
            return version
        path = self.run.files.first_name(source_of(path))
        is_installing = self.run.process(event.process).package_manager and not ARCHIVE.search(path)
        return None if is_system_file(path) or is_installing else self._given(event, path)

    def _given(self, event: pb.Event, path: bytes) -> Version:
        return self._lineage.given.setdefault(path, Version(path, event.seq))

    def _write(self, event: pb.Event, activity: Activity, path: bytes, file: tuple[int, int], *, anew: bool) -> Version:
        version = self._lineage.files.get(file)
        if not anew and version and version.opener and version.opener.command is activity.command:
            return version
        base = None if anew else version or self._given(event, self.run.files.first_name(path))
        if activity.last_made:
            activity.last_made.until = event.seq
        version = activity.last_made = self._lineage.files[file] = Version(path, event.seq, activity, base=base)
        self._count()
        return version

    def _count_again(self, event: pb.Event, inode: int, change: int) -> None:
        """Corrects the count of whole reads of the file that a process opened last.

        An archive is never corrected: its index is at its end, so even a reader that needs all of it may seek past
        much.
        """
        last_inode, version = self._last_read.get(event.process, (0, None))
        activity = self._current.get(event.process)
        if activity and version in activity.reads and last_inode == inode and not ARCHIVE.search(version.path):
            activity.reads[version] += change

    def _note_listing(self, event: pb.Event, process: Process, folder: bytes) -> None:
        if is_system_file(folder + b"/"):
            return
        if self._is_verifier(process):
            is_whole = folder in self.run.places.workspace.patterns or folder.count(b"/") < 2
            inside = () if is_whole or process.program.real_name not in _LISTERS else self.run.files.below(folder)
            for path, touch in islice(inside, _MAX_LISTED):
                if folder_of(path) == folder and touch.inode:
                    self._note_use(event, path, (touch.device, touch.inode))
        elif activity := self._activity(event):
            activity.folders.add(folder)
            self._count()

    def _note_use(self, event: pb.Event, path: bytes, file: tuple[int, int]) -> None:
        run, lineage = self.run, self._lineage
        if (source := source_of(path)) != path:  # Python opens only the compiled file when that is up to date.
            touch = run.files.touch(path := source)
            file = (touch.device, touch.inode) if touch else (0, 0)
        if is_byproduct(path) or path in run.places.harness_logs or not lineage.is_followed:
            return
        if version := lineage.files.get(file):
            lineage.deliverables[path] = version
        elif not is_system_file(path) and path not in run.places.protected and path not in self._made_by_others:
            lineage.checked.setdefault(path, event.seq)
        self._count()

    def _note_call(self, port: int) -> None:
        if service := self._lineage.services.get(b"port %d" % port):
            self._lineage.deliverables[service.path] = service

    def _is_verifier(self, process: Process) -> bool:
        return self.run.phase is Phase.VERIFY and self.run.actor(process) is Actor.VERIFIER

    def _count(self) -> None:
        self._entries += 1
        if self._lineage.is_followed and not self.has_room(self._entries, _MAX_ENTRIES):
            self._lineage = self.run.lineage = Lineage()
            self._current.clear()


def _is_loopback_name(name: str) -> bool:
    return name == "localhost" or is_this_host(name)
