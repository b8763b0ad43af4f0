"""The main thread takes signals one at a time, so that it can tell who sent each."""

import signal

STOPPING = frozenset({signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
PASSED_ON = STOPPING | {signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}

_SI_KERNEL = 0x80


def hold() -> None:
    """Call before any thread starts: threads inherit it."""
    signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON | {signal.SIGCHLD, signal.SIGWINCH})


def is_from_terminal(info: signal.struct_siginfo) -> bool:
    return info.si_code == _SI_KERNEL


def wait_for_stop() -> signal.Signals:
    """For a service, after hold(). A held signal arrives even if it is ignored, as SIGHUP is under nohup."""
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return signal.Signals(signal.sigwait(STOPPING - {signal.SIGHUP} if under_nohup else STOPPING))
