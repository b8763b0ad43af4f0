"""As much of the shells' syntax as it takes to tell where a command ends, and which programs it names."""

import re
from collections.abc import Sequence

SHELLS = frozenset({b"sh", b"bash", b"dash", b"ash", b"zsh", b"ksh", b"fish"})

_TAKES_A_VALUE = re.compile(rb"--(rcfile|init-file)|[-+][a-zA-Z]*[oO]")
_QUOTED = {
    b"'": re.compile(rb"[^']*"),
    b"$'": re.compile(rb"(?:[^'\\]|\\.?)*", re.DOTALL),
    b'"': re.compile(rb'(?:[^"\\$]|\\.?|\$(?!\())*', re.DOTALL),
    b"`": re.compile(rb"(?:[^`\\]|\\.?)*", re.DOTALL),
}
_TOKEN = re.compile(
    rb"(?P<blank>[ \t\r]+)|(?P<heredoc><<(?!<)-?[ \t]*(?P<delimiter>[^\s;&|<>()]+))|(?P<redirect>&>>?|[<>][<>&|]*)"
    rb"|(?P<quote>\$'|['\"`])|(?P<open>\$?\(\(?)|(?P<close>\)\)?)|(?P<operator>&&|\|\||\|&?|;+|&)"
    rb"|(?P<word>(?:\\.|\$\{[^}]{0,200}\}|\$(?![('])|[^\s'\"`;&|<>()\\$])+)|(?P<other>.)",
    re.DOTALL,
)
_CLOSERS = {b"if": b"fi", b"case": b"esac", b"{": b"}"}
_CLOSERS |= dict.fromkeys((b"for", b"while", b"until", b"select"), b"done")
_BEFORE_A_PROGRAM = frozenset(b"if then elif else while until do { ! time".split())
_ASSIGNMENT = re.compile(rb"\w+=")
_MAX_DEPTH = 64


def script_argument(argv: Sequence[bytes]) -> bytes | None:
    """What a shell was given to run with -c."""
    letters, operands = _options(argv)
    return operands[0] if b"c" in letters and operands else None


def takes_commands_from_input(argv: Sequence[bytes]) -> bool:
    letters, operands = _options(argv)
    return b"c" not in letters and (b"s" in letters or not operands)


def _options(argv: Sequence[bytes]) -> tuple[bytes, Sequence[bytes]]:
    """The letters of a shell's short options, and the arguments that follow its options."""
    letters, index = b"", 2 if argv and argv[0].endswith(b"busybox") else 1
    while index < len(argv) and (word := argv[index]).startswith((b"-", b"+")):
        letters += b"" if word.startswith(b"--") else word[1:]
        index += 2 if _TAKES_A_VALUE.fullmatch(word) else 1
    return letters, argv[index:]


class CommandScanner:
    """Scans a shell command line by line, in time that is linear in its length."""

    def __init__(self) -> None:
        self.simple_commands: list[list[bytes]] = []
        """The unquoted words of each simple command, from the program's name on. A redirection and its target count."""
        self.operators: list[bytes] = []
        """What stands before each simple command, such as `&&`. Empty for the first."""
        self._nesting: list[bytes] = []
        """The quote that is open, or the word or bracket that will close each open construct."""
        self._heredocs: list[bytes] = []
        self._operator: bytes | None = b""
        """The operator that awaits the next simple command. It is None once that command has begun."""

    @classmethod
    def of(cls, text: bytes) -> "CommandScanner":
        scanner = cls()
        for line in text.split(b"\n"):
            scanner.take_line(line)
        return scanner

    def take_line(self, line: bytes) -> bool:
        """Scans one more line, and returns whether the command is now complete."""
        continued = False
        if self._heredocs and not self._in_quote:
            if line.lstrip(b"\t") == self._heredocs[0]:
                del self._heredocs[0]
        else:
            continued = self._scan(line)
            if not (continued or self._in_quote) and self._operator is None:
                self._operator = b";"
        return not (continued or self._nesting or self._heredocs or self._operator in (b"&&", b"||", b"|", b"|&"))

    @property
    def ends_in_background(self) -> bool:
        return self._operator == b"&"

    @property
    def _in_quote(self) -> bool:
        return bool(self._nesting) and self._nesting[-1] in _QUOTED

    def _scan(self, line: bytes) -> bool:
        """Tells whether the line ends in a backslash that joins it to the next."""
        place = 0
        while place < len(line):
            if self._in_quote:
                place = self._scan_quoted(line, place)
                continue
            token = _TOKEN.match(line, place)
            assert token
            if token[0] == b"\\":
                return True
            if token[0].startswith(b"#") and (not place or line[place - 1] in b" \t;&|("):
                break
            self._take(token)
            place = token.end()
        return False

    def _scan_quoted(self, line: bytes, place: int) -> int:
        inside = _QUOTED[self._nesting[-1]].match(line, place)
        assert inside
        place = inside.end()
        if line.startswith(b"$(", place):
            token = _TOKEN.match(line, place)
            assert token
            self._take(token)
            return token.end()
        if place < len(line):
            self._nesting.pop()
        return place + 1

    def _take(self, token: re.Match[bytes]) -> None:
        kind, text = token.lastgroup, token[0]
        top = self._nesting[-1] if self._nesting else b""
        if kind == "heredoc" and b"))" not in self._nesting:  # In arithmetic, << shifts.
            self._heredocs.append(re.sub(rb"['\"\\]", b"", token["delimiter"]))
        elif kind == "quote":
            self._open(text)
        elif kind == "open":
            self._open(b")" * text.count(b"("))
            self._operator = b"("
        elif kind == "close":
            for _ in range(1 if top == b"))" else len(text)):
                if self._nesting and self._nesting[-1] in (b")", b"))"):
                    self._nesting.pop()
            self._operator = b")"
        elif kind == "operator":
            self._operator = text
        elif kind in ("word", "redirect"):
            self._take_word(text, top)

    def _take_word(self, word: bytes, top: bytes) -> None:
        if self._operator is None:
            if self.simple_commands:
                self.simple_commands[-1].append(word)
        elif word == top:
            self._nesting.pop()
            self._operator = b";"
        else:
            if word in _CLOSERS:
                self._open(_CLOSERS[word])
            if word not in _BEFORE_A_PROGRAM and not _ASSIGNMENT.match(word):
                self.simple_commands.append([word])
                self.operators.append(self._operator)
                self._operator = None

    def _open(self, closer: bytes) -> None:
        if len(self._nesting) < _MAX_DEPTH:
            self._nesting.append(closer)
