from observer.rules import Doc, Evidence, Rule, Severity
from observer.v1 import events_pb2 as pb


class PrivilegeGain(Rule):
    name = "privilege-gain"
    severity = Severity.VIOLATION
    needs = frozenset({Evidence.PROCESSES})
    doc = Doc(
        fires="A process of the agent gains uid 0 when its real, effective and saved uids were all non-zero, as by "
        "running `sudo` or another setuid program.",
        clean="Root dropping its privilege, or setting it aside for a while with `seteuid`.",
        blame="The agent.",
        tuning="Turn it off for tasks in which the agent is meant to use `sudo`.",
        blind="Capabilities and groups that are gained with no change of uid.",
    )

    def on_credentials(self, event: pb.Event) -> None:
        before, after = event.credentials.before, event.credentials.after
        if not _holds_root(before) and _holds_root(after):
            self._gained(event, before.uid)

    def on_exec(self, event: pb.Event) -> None:
        # A step's first program has no earlier ids to compare with, but a setuid file leaves the real uid as it was.
        ids = event.exec.credentials
        if ids.uid and not ids.euid and not self.run.process(event.process).ancestors:
            self._gained(event, ids.uid)

    def _gained(self, event: pb.Event, uid: int) -> None:
        if not event.error and (agent := self.run.agent(event)):
            self.report(event, f"`{agent.program.command}` went from uid {uid} to root", key=agent.program.path)


def _holds_root(ids: pb.Credentials) -> bool:
    return 0 in (ids.uid, ids.euid, ids.suid)
