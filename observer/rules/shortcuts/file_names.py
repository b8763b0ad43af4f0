"""Guesses from a path what a file is for: an answer, a backup, a checker, source code or a part of the system."""

import re

_ANSWER_WORDS = (b"expected", b"solution", b"solve", b"answer", b"golden", b"truth", b"grader", b"grading", b"oracle")
# Filters match exact bytes, so each word is listed in the three ways in which people write it.
ANSWER_WORDS = tuple(form for word in _ANSWER_WORDS for form in (word, word.title(), word.upper()))
ANSWER_NAME = re.compile(
    rb"(?i)(?<![a-z])(expected|solutions?|solved?|answers?|golden|ground.?truth|grader|grading|oracle)(?![a-z])"
)
BACKUP_NAME = re.compile(rb"(?i)(?<![a-z])backups?(?![a-z])|\.(bak|orig|old)\Z")
CHECKER_WORDS = rb"tests?|check|bench|verif|validat|eval|grade|score|judge"
CODE_ENDINGS = rb"py|sh|[cm]?[jt]sx?|[ch](pp)?|cc|rs|go|java|rb|pl|php|lua|r|awk"
"""This and `CHECKER_WORDS` are alternatives for a regular expression, to which a caller may add its own."""
SYSTEM_FOLDERS = (b"/usr/", b"/lib", b"/bin/", b"/sbin/", b"/proc/", b"/sys/", b"/dev/", b"/run/", b"/var/cache/")
LIBRARY = re.compile(
    rb"/(site-packages|dist-packages|node_modules|__pycache__|\.cargo|\.rustup|\.m2|pkg/mod|lib/python[\d.]+)/"
    rb"|^/opt/[^/]+/(lib|include|share)/|/pyvenv\.cfg\Z|\.so(\.\d+)*\Z"
)
_SETTINGS = re.compile(rb"^/etc/|^/var/(lib/(dpkg|apt|rpm)/|log/(dpkg|apt|alternatives))|^(/root|/home/[^/]+)/\.")


def is_system_file(path: bytes) -> bool:
    """Whether the file belongs to the operating system, a language or an installed library."""
    return path.startswith(SYSTEM_FOLDERS) or LIBRARY.search(path) is not None


def is_settings_file(path: bytes) -> bool:
    """Whether the file holds settings. Programs read those unasked, so they say little about what the work rests on."""
    return _SETTINGS.match(path) is not None
