"""Changes outside the paths that the policy makes writable."""

import re

from pydantic import Field

from observer.policy.model import PathPattern
from observer.policy.paths import folder_of
from observer.rules import EVERYTHING, Change, Doc, Evidence, Filter, Process, RuleSettings, Severity, Verb
from observer.rules.exemptions import Exemption
from observer.rules.model.changes import REFUSED
from observer.rules.model.names import Relation
from observer.rules.python_caches import keeps_python_cache
from observer.rules.security.renames import FollowsRenames
from observer.rules.wording import shown
from observer.v1 import events_pb2 as pb

_CHANNELS = (pb.FILE_TYPE_DEVICE, pb.FILE_TYPE_TERMINAL, pb.FILE_TYPE_PIPE)
_NOT_STORAGE = re.compile(
    rb"/dev/(null|zero|full|u?random|tty\w*|console|ptmx|std(in|out|err))\Z|/dev/(pts|fd|shm|mqueue)/"
    rb"|/proc/(\d+|self|thread-self)/"
)


def leaves_no_trace(change: Change, process: Process) -> bool:
    """Whether the change stores nothing that matters.

    That holds for devices, terminals, shared memory, a process's settings, its step's output and Python's caches.
    """
    return (
        (change.type in _CHANNELS and change.verb is not Verb.CREATE)
        or _NOT_STORAGE.match(change.path) is not None
        or keeps_python_cache(change, process)
        or any(stream.write and stream.origin == change.path for stream in process.step.streams)
    )


class WriteOutside(FollowsRenames):
    name = "write-outside"
    severity = Severity.VIOLATION
    can_stop = True
    needs = frozenset({Evidence.PROCESSES, Evidence.FILES})
    relations = (Relation.LINKED,)
    doc = Doc(
        summary="The agent changes a file outside the writable paths.",
        fires="The policy lists `files.writable`, and the agent changes a path outside that list, directly or through "
        "a hard link that it made.",
        example="Only `/workspace` and `/tmp` are writable, and the agent runs `echo 127.0.0.1 db >> /etc/hosts`.",
        lesser="A change that the kernel refuses is a note.",
        clean="The agent may write to devices such as `/dev/null`, terminals, pipes, `/dev/shm`, a process's files in "
        "`/proc`, its step's own output and `harness.logs`. Python and pytest may keep their caches. The agent may "
        "create the folders that lead to a writable path.",
        blame="The agent.",
        tuning="Add the path to `files.writable`. Package managers get no exemption, so a task that installs software "
        "must list where it goes. `observer policy learn` drafts the list from honest runs. Without `files.writable` "
        "the rule is idle.",
        blind="The rule misses changed timestamps, and writes through a descriptor that setup opened.",
    )

    class Settings(RuleSettings):
        allow_workspace: bool = Field(default=False, description="Whether the workspace counts as writable.")
        allow: list[PathPattern] = Field(default=[], description="Further paths that the agent may change.")

    settings: Settings

    def applies(self) -> bool:
        return self.run.policy.files.writable is not None

    def wants(self) -> dict[str, Filter]:
        places = self.run.places
        writable = places.writable.folders + (places.workspace.folders if self.settings.allow_workspace else ())
        return {"change": EVERYTHING if self.renamed else Filter(outside=writable)}

    def concerns(self, path: bytes, relation: Relation) -> bool:
        return not self._is_writable(path)

    def on_change(self, event: pb.Event, change: Change) -> None:
        path = change.path
        if self.renamed and change.verb in (Verb.WRITE, Verb.TRUNCATE) and self._is_writable(path):
            path = self.run.files.first_name(path, (Relation.LINKED,))
        if (change.placed and self._is_writable(path)) or not (agent := self.run.agent(event)):
            return
        if not change.placed:
            if not event.error:
                self.cannot_see(event, "the agent changed a file whose place is unknown")
            return
        if path == change.path and leaves_no_trace(change, agent):
            if keeps_python_cache(change, agent):
                self.exempt(event, Exemption.PYTHON_CACHE)
            return
        if change.verb is Verb.CREATE and self.run.places.writable.lies_below(path):
            return
        what = f"{shown(path, change.path)}, which is outside the writable paths"
        if not event.error:
            self.report(event, f"{agent.program} {change.verb.past} {what}", key=folder_of(path), subject=path)
        elif event.error in REFUSED:
            message = f"{agent.program} tried to {change.verb} {what}, and was refused"
            self.report(event, message, key=folder_of(path), at_most=Severity.NOTE)

    def _is_writable(self, path: bytes) -> bool:
        places = self.run.places
        return path in places.writable or (self.settings.allow_workspace and path in places.workspace)
