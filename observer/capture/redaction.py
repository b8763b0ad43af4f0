"""Takes secrets out of arguments, labels and output before they are stored."""

import re

REDACTED = b"[redacted]"

_MIN_SECRET_BYTES = 8
_MIN_MASKED_BYTES = 16  # a shorter value could be an ordinary word in a path
_MAX_SECRETS = 256
_MAX_OPTIONS = 16

# Every repeat is bounded or cannot overlap its neighbour: the text is hostile, and matching must stay linear.
_NAME = (
    rb"(?:token|secret|passw(?:or)?d|passphrase|credentials?|signature|[_-]pass|[_-]pat|[_-]auth|[?&](?:key|sig|auth)"
    rb"|(?-i:_KEY|(?:SECRET|TOKEN|PASSWORD)_(?:KEY_BASE|\d{1,3}|VALUE))|-bearer"
    rb"|(?:api|access|secret|private|auth|license|session|subscription)[_-]?key)"
)
_VALUE = rb"""(?:(?<=")[^"\n]{1,4096}(?=")|(?<=')[^'\n]{1,4096}(?=')|[^\s"'&;|,<>(){}]+)"""
_FLAG = (
    rb"(?:(?!--(?:no|show|ask|with|use|verify)-)-[\w-]{0,64}" + _NAME + rb"|aws_secret_access_key|aws_session_token)"
)
_SETTER = rb"(?:setenv|putenv|set_var|setdefault|setproperty|getenv|environ\.get)"  # takes a name, then a value
_WORDS = rb"(?: [^\s;|&]{1,256}){0,8}"
_SHORT_OPTION = rb"(?:(?:sshpass|(?:docker|podman) login%s) -p|(?:mysql\w{0,8}|mariadb)%s -p(?! ))" % (_WORDS, _WORDS)
_SECRET_AFTER = [  # the first group is kept, and the rest of the match is the secret
    rb"((?:authorization[\"']?: {0,8}[\"']?(?:[a-z][a-z-]{2,11} (?=[^\s\"';|&]))?|cookie[\"']?: {0,8}[\"']?))"
    rb"[^\s\"']+(?:(?<=[;,]) [\w-]+=[^\s\"']*)*",
    rb"(\bbearer )[\w.~+/=-]{8,}",
    rb"(://[^\s/:@]{0,256}:)(?!\d{1,5}[/?#])\S{1,1024}(?=@)",
    rb"(://)[^\s/:@]{16,1024}(?=@)",
    rb"((?:^|\s)(?:-u|--user|--proxy-user)[ =]?[\"']?[^\s:]{1,256}:)(?!\d+(?![^\s\"']))[^\s\"']+",
    rb"(" + _NAME + rb"\\?[\"']?\]? {0,2}(?:=(?!=)|:(?![:/])) {0,2}\\?[\"']?)" + _VALUE,
    rb"(" + _SETTER + rb"\(\\?[\"'][\w.-]{0,64}" + _NAME + rb"\\?[\"'], {0,2}\\?[\"'])" + _VALUE,
    rb"((?<![\w-])" + _FLAG + rb" [\"']?)(?!-)" + _VALUE,
    rb"(\b" + _SHORT_OPTION + rb" ?[\"']?)(?!-)" + _VALUE,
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
    rb"token|secret|pass|credential|sig|key|auth|cookie|bearer|pat\b|://|-[up]|sk-|gh._|pat[_-]|hf_|xox|a[ks]ia|aiza"
    rb"|npm_|pypi-|eyj"
)
_SECRET_FLAG = re.compile(_FLAG, re.IGNORECASE)
_SECRET_SETTING = re.compile(rb"([\w-]{0,64}" + _NAME + rb"=).", re.IGNORECASE | re.DOTALL)
_BEFORE_SHORT_OPTION = re.compile(rb"\b" + _SHORT_OPTION)
_SECRET_VARIABLE = re.compile(
    rb"(?:TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIALS?)(?:_|$)|(?:_|API)KEY$|_(?:PASS|PAT|AUTH)$"
)


class Redactor:
    """Knows secrets by their form, and by value if the harness passed them to a step in its environment."""

    def __init__(self, public: bytes = b"") -> None:
        """A value that occurs in `public`, the policy, is no secret: hiding it would blind a rule."""
        self._public = public
        self._secrets: list[bytes] = []
        self._masked: list[bytes] = []

    def learn(self, environment: bytes) -> None:
        for variable in environment.split(b"\0"):
            name, _, value = variable.partition(b"=")
            is_secret = _SECRET_VARIABLE.search(name.upper()) and not name.upper().endswith(
                (b"_FILE", b"_PATH", b"_DIR")
            )
            if (
                is_secret
                and len(value) >= _MIN_SECRET_BYTES
                and value not in self._secrets
                and value not in self._public
            ):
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
        redacted = [self._argument(argument, before) for argument, before in zip(argv, [b"", *argv], strict=False)]
        for index, argument in enumerate(argv[:_MAX_OPTIONS]):
            # -p is a password only to a few programs, which the words before it tell.
            if argument.startswith(b"-p") and _BEFORE_SHORT_OPTION.search(b" ".join([*argv[:index], b"-p"])):
                if argument != b"-p":
                    redacted[index] = b"-p" + REDACTED
                elif index + 1 < len(argv) and not argv[0].endswith((b"mysql", b"mysqldump", b"mariadb")):
                    redacted[index + 1] = REDACTED
                break
        return redacted

    def _argument(self, argument: bytes, before: bytes) -> bytes:
        if _SECRET_FLAG.fullmatch(before) and not argument.startswith(b"-"):
            return REDACTED
        if not _is_script(before) and (setting := _SECRET_SETTING.match(argument)):
            return setting[1] + REDACTED
        if before in (b"-u", b"--user", b"--proxy-user"):
            return self.text(b"-u " + argument).removeprefix(b"-u ")
        return self.text(argument)

    def mask(self, wire: bytes, records: bytes) -> bytes:
        """Stars out long known secrets in every other field of serialized events, such as a path or a DNS name."""
        for secret in self._masked:
            if secret in records:
                for form in (secret, secret.lower()):
                    wire = wire.replace(form, b"*" * len(form))
        return wire


def _is_script(before: bytes) -> bool:
    """After `sh -c` or `bash -lc`, an assignment is only the start of the argument."""
    return before.startswith(b"-") and before.endswith(b"c")
