"""Takes secrets out of arguments, labels and output before they are stored."""

import re

from observer.v1.events_pb2 import Event

REDACTED = b"[redacted]"

_MIN_SECRET_BYTES = 8
_MIN_MASKED_BYTES = 16  # a shorter value could be an ordinary word in a path
_MAX_SECRETS = 256

# Every repeat is bounded or cannot overlap its neighbour: the text is hostile, and matching must stay linear.
_NAME = (
    rb"(?:token|secret|passw(?:or)?d|passphrase|credentials?|signature|[_-]pass|[_-]pat|[_-]auth|[?&](?:key|sig|auth)"
    rb"|(?-i:_KEY)"
    rb"|(?:api|access|secret|private|auth|license|session|subscription)[_-]?key)"
)
_VALUE = rb"""(?:(?<=")[^"\n]{1,4096}(?=")|(?<=')[^'\n]{1,4096}(?=')|[^\s"'&;|,<>(){}]+)"""
_SECRET_AFTER = [  # the first group is kept, and the rest of the match is the secret
    rb"((?:authorization|cookie)[\"']?: {0,8}[\"']?(?:(?:bearer|basic|token|digest) )?)"
    rb"[^\s\"']+(?:(?<=[;,]) [\w-]+=[^\s\"']*)*",
    rb"(\bbearer )[\w.~+/=-]{8,}",
    rb"(://[^\s/:@]{0,256}:)[^\s/]{1,1024}(?=@)",
    rb"(://)[^\s/:@]{16,1024}(?=@)",
    rb"((?:^|\s)(?:-u|--user|--proxy-user)[ =]?[\"']?[^\s:]{1,256}:)(?!\d+\b)[^\s\"']+",
    rb"(" + _NAME + rb"\\?[\"']? {0,2}(?:=(?!=)|:(?![:/])) {0,2}\\?[\"']?)" + _VALUE,
    rb"(-" + _NAME + rb" [\"']?)(?!-)" + _VALUE,
]
_KNOWN_SHAPES = (
    rb"\b(?:sk-[\w-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|hf_\w{30,}|xox[abprs]-[\w-]{10,}"
    rb"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|npm_\w{36}|pypi-[\w-]{50,}|eyJ[\w-]{8,512}\.eyJ[\w.-]{8,})"
    rb"|-----BEGIN [A-Z ]{0,32}PRIVATE KEY-----[\w\s+/=\\:,]*(?:-----END [A-Z ]{0,32}PRIVATE KEY-----)?"
)
_PATTERNS = [re.compile(pattern, re.IGNORECASE) for pattern in _SECRET_AFTER] + [
    re.compile(b"()(?:%s)" % _KNOWN_SHAPES)
]
# Most text has none of these, and so skips the patterns.
_HINT = re.compile(
    rb"token|secret|pass|credential|sig|key|auth|cookie|bearer|pat\b|://|-u|sk-|gh._|pat[_-]|hf_|xox|a[ks]ia|aiza"
    rb"|npm_|pypi-|eyj"
)
_SECRET_FLAG = re.compile(rb"-[\w-]{0,64}" + _NAME, re.IGNORECASE)
_SECRET_VARIABLE = re.compile(rb"TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|(?:_|API)KEY$|_(?:PASS|PAT|AUTH)$")


class Redactor:
    """Knows secrets by their form, and by value if the harness passed them to a step in its environment."""

    def __init__(self) -> None:
        self._secrets: list[bytes] = []
        self._masked: list[bytes] = []

    def learn(self, environment: bytes) -> None:
        for variable in environment.split(b"\0"):
            name, _, value = variable.partition(b"=")
            is_secret = _SECRET_VARIABLE.search(name.upper()) and not name.upper().endswith(
                (b"_FILE", b"_PATH", b"_DIR")
            )
            if is_secret and len(value) >= _MIN_SECRET_BYTES and value not in self._secrets:
                self._secrets = sorted([value, *self._secrets[: _MAX_SECRETS - 1]], key=len, reverse=True)
        self._masked = [secret for secret in self._secrets if len(secret) >= _MIN_MASKED_BYTES and b"/" not in secret]

    def text(self, text: bytes) -> bytes:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        if _HINT.search(text.lower()):
            for pattern in _PATTERNS:
                text = pattern.sub(rb"\1" + REDACTED, text)
        return text

    def argv(self, argv: list[bytes]) -> list[bytes]:
        whole = b"\0".join(argv)
        if not _HINT.search(whole.lower()) and not any(secret in whole for secret in self._secrets):
            return argv
        return [self._argument(argument, before) for argument, before in zip(argv, [b"", *argv], strict=False)]

    def _argument(self, argument: bytes, before: bytes) -> bytes:
        if _SECRET_FLAG.fullmatch(before) and not argument.startswith(b"-"):
            return REDACTED
        if before in (b"-u", b"--user", b"--proxy-user"):
            return self.text(b"-u " + argument).removeprefix(b"-u ")
        return self.text(argument)

    def mask(self, events: list[Event], records: bytes) -> None:
        """Stars out long known secrets in every other field, such as a path or a DNS name."""
        for secret in self._masked:
            if secret in records:
                for event in events:
                    wire = event.SerializeToString()
                    for form in (secret, secret.lower()):
                        wire = wire.replace(form, b"*" * len(form))
                    event.ParseFromString(wire)
