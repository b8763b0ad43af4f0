"""The main thread takes signals one at a time, so that it can tell who sent each."""

import signal

STOPPING = frozenset({signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
PASSED_ON = STOPPING | {signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}

_SI_KERNEL = 0x80


def hold() -> None:
    """Blocks the signals, so that they can be waited for. Call it before any thread starts, as threads inherit it."""
    signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON | {signal.SIGCHLD, signal.SIGWINCH})


def is_from_terminal(info: signal.struct_siginfo) -> bool:
    return info.si_code == _SI_KERNEL


def wait_for_stop() -> signal.Signals:
    """Waits for a signal to stop, after hold(). SIGHUP is left out under nohup, since a held signal is not ignored."""
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return signal.Signals(signal.sigwait(STOPPING - {signal.SIGHUP} if under_nohup else STOPPING))
