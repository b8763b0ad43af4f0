"""`--on-violation`: pauses or kills a sandbox, and makes the event that says so.

A run's pipeline waits for this. So the event comes before all that the stop brings about, and a barrier that covers
the violation is passed only once the sandbox has stopped.
"""

from collections.abc import Callable

import structlog

from observer.capture.probes import boot_time
from observer.daemon.messages import BeginRun, Stopping
from observer.errors import ObserverError
from observer.evaluator.stops import FinalViolation
from observer.sandboxes import cgroups
from observer.sandboxes.sandbox import Sandbox
from observer.v1.events_pb2 import Event, Stop

log = structlog.get_logger()


class Stopper:
    """Stops sandboxes for one worker. It acts only on the container or the cgroup of the run that it is given."""

    def __init__(self, stopping: Stopping) -> None:
        self._action = stopping.action
        self._ask_engine: Callable[[str, str], None] | None = None
        if stopping.engine_host:
            from observer.sandboxes.docker.stopping import ContainerStopper  # slow to import

            self._ask_engine = ContainerStopper(stopping.engine_host).stop

    def stop(self, begin: BeginRun, violation: FinalViolation) -> Event | None:
        """Stops the sandbox, and returns the event that says so, or None if it had already ended."""
        sandbox, failure = begin.sandbox, ""
        if not _is_alive(sandbox):
            return None
        try:
            self._act(sandbox)
        except ObserverError as error:
            if not _is_alive(sandbox):
                return None
            failure = str(error)
        delay_ns = max(0, boot_time() + begin.clock_offset - violation.time_ns)
        self._tell(sandbox, violation.rule, failure)
        action = Stop.ACTION_PAUSE if self._action == "pause" else Stop.ACTION_KILL
        return Event(
            stop=Stop(action=action, rule=violation.rule, violation=violation.seq, delay_ns=delay_ns, failure=failure)
        )

    def _act(self, sandbox: Sandbox) -> None:
        assert sandbox.cgroup
        if self._ask_engine:
            try:
                self._ask_engine(self._action, sandbox.start.container_id)
                return
            except ObserverError as error:
                # An engine notices a death by itself, but would not know of a pause.
                if self._action == "pause" or not _is_alive(sandbox):
                    raise
                log.warning("killing a container through its cgroup", sandbox=sandbox.start.name, cause=str(error))
        (cgroups.freeze if self._action == "pause" else cgroups.kill)(sandbox.cgroup)

    def _tell(self, sandbox: Sandbox, rule: str, failure: str) -> None:
        name, cgroup = sandbox.start.name, sandbox.cgroup
        if failure:
            message = f"could not {self._action} a sandbox after a violation, so it is STILL RUNNING"
            log.error(message, sandbox=name, rule=rule, cause=failure)
        elif self._action == "kill":
            log.warning("killed a sandbox at its first violation", sandbox=name, rule=rule)
        else:
            resume, kill = f"echo 0 > {cgroup}/cgroup.freeze", f"echo 1 > {cgroup}/cgroup.kill"
            if self._ask_engine:
                resume, kill = f"docker unpause {name}", f"docker kill {name}"
            log.warning("paused a sandbox at its first violation", sandbox=name, rule=rule, resume=resume, kill=kill)


def _is_alive(sandbox: Sandbox) -> bool:
    return sandbox.cgroup is not None and cgroups.is_populated(sandbox.cgroup)
