"""Runs the user's command on this machine, as if the observer were not between them."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from observer.sandboxes import limits, signals
from observer.sandboxes.invoker import Invoker

_LAUNCHER = Path(__file__).with_name("launcher.py")


def run_command(
    command: Sequence[str],
    user: Invoker | None,
    *,
    cgroup: Path | None = None,
    hide: Path | None = None,
    environment: Mapping[str, str] | None = None,
    interrupted: Callable[[], None] = lambda: None,
) -> int:
    """Runs the command, and returns its status as a shell would. Call it on the main thread, after signals.hold().

    `interrupted` is called before a signal to stop is passed on, and when a signal has killed the command.
    """
    plan: dict[str, object] = {"cgroup": cgroup and str(cgroup), "hide": hide and str(hide), "user": user and user[:3]}
    plan |= {"open_files": limits.GIVEN_OPEN_FILES}
    variables = os.environ | dict(environment or {})
    if user:
        variables = {
            name: value for name, value in variables.items() if not name.startswith("SUDO_")
        } | user.environment
    # The observer's own descriptors close on exec; those that it was given pass through.
    child = subprocess.Popen(
        [sys.executable, "-I", "-S", _LAUNCHER, json.dumps(plan), *command], env=variables, close_fds=False
    )
    while (status := child.poll()) is None:
        info = signal.sigwaitinfo(signals.PASSED_ON | {signal.SIGCHLD})
        if info.si_signo in signals.STOPPING and signal.getsignal(info.si_signo) is not signal.SIG_IGN:
            interrupted()
        # A terminal's keys signal the whole foreground group, the child too. A hang-up may reach only its leader.
        if info.si_signo == signal.SIGHUP or not (info.si_signo == signal.SIGCHLD or signals.is_from_terminal(info)):
            child.send_signal(info.si_signo)
    # Ctrl-C reaches both processes at once, and the command may have gone before the observer has taken its signal.
    if status < 0 or signal.sigpending() & {signal.SIGINT}:
        interrupted()
    return status if status >= 0 else 128 - status
