"""The observer needs a few descriptors for each sandbox, and the usual soft limit is only 1,024."""

import resource

# A command that the observer starts gets these back: a program that uses select() breaks under a higher limit.
GIVEN_OPEN_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)
_ENOUGH = 1 << 20


def raise_open_files() -> None:
    soft, hard = GIVEN_OPEN_FILES
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _ENOUGH)), hard))
