"""Finds secrets by the text that stands before them. In that text, a NUL separates a program's arguments."""

import functools
import re
from collections.abc import Iterator

from observer.secrets.shapes import Span, merged

NAME = (
    rb"(?:token|secret|passw(?:or)?d|passphrase|credentials?|signature|[_.-](?:pass|pwd|pat|auth)|[?&](?:key|sig|auth)"
    rb"|(?:store|key|ssh)pass|-bearer|webhook(?:[_-]?url)?|(?<=[\"'])auth(?=[\"'])|client-key-data"
    rb"|(?-i:_KEY|CLI_AUTH|(?<=;)Pwd|(?:SECRET|TOKEN|PASSWORD)_(?:KEY_BASE|\d{1,3}|VALUE))"
    rb"|(?:api|access|account|secret|private|auth|license|session|subscription|signing|encryption|master)[_-]?key)"
)
"""How the name of a secret ends."""
_NAME_HINTS = b"token secret pass credential sig key auth pwd pat bearer webhook"

# These stand where a secret could, but are not secret: a variable, a template, a constant, or an earlier redaction.
_HARMLESS = (
    rb"(?!(?-i:\$[A-Z_]{1,64}(?![\w$]))|\$\{|\$\(|\{\{|\[redacted\]|<[\w -]{1,40}>"
    rb"|(?:true|false|null|none|nil|\{\w{0,40}\}|%s)(?![^\s\0\"',;)}]))"
)
# A quote that is followed by a letter is inside the value. A quote that is followed by a space closes another string.
_QUOTED = rb"(?![,;|]?\s|\))(?:(?<=\")(?:[^\"\n\0]|\"(?=\w)){1,4096}|(?<=')(?:[^'\n\0]|'(?=\w)){1,4096})"
_BARE = rb"(?<![\"'])[^\s\0\"'&;|,<>(){}]+"
_OPEN = rb"(?>\"'|'\"|[bfr$]?[\"']|)"
_VALUE = _OPEN + _HARMLESS + rb"(?P<secret>(?<=\0)[^\0]+|" + _QUOTED + b"|" + _BARE + b")"
_STRING = rb"[bfr]?[\"']" + _HARMLESS + rb"(?P<secret>" + _QUOTED + b")"
_GAP = rb"(?>\0|[ \t]{1,8}(?:\\\n[ \t]{0,32})?)"
_ANY_GAP = b"(?>" + _GAP + b"|)"
_ASSIGN = rb"[\"']?\]?(?:: ?\w{1,16} (?==))?[ \t]{0,32}(?:=>|[:?]=|=(?!=)|:(?![:/=]))[ \t]{0,32}+"
_REST = rb"(?P<secret>[^\s\0\"']+)"
_KEY_EDGE = rb"[A-Z0-9 ]{0,32}PRIVATE KEY(?: BLOCK)?-----"
KEY_BEGINS, KEY_ENDS = b"-----BEGIN " + _KEY_EDGE, b"-----END " + _KEY_EDGE

# Each row has lower-case hint words, and a pattern that is tried only if the text holds one of them.
_ANYWHERE = [
    (
        b"authorization cookie",
        rb"(?:authorization[\"']?\]? ?[:=] {0,8}+[\"']?+(?>[a-z][a-z-]{2,11} (?=[^\s\0\"';|&])|)"
        rb"|cookie[\"']?: {0,8}+[\"']?+)"
        + _HARMLESS
        + rb"(?P<secret>[^\s\0\"']+(?:(?<=[;,]) [\w-]{1,256}=[^\s\0\"']*){0,64})",
    ),
    (b"bearer", rb"bearer (?!(?-i:[a-z]{8,15})\b)(?P<secret>[\w.~+/=-]{8,})"),
    (b"://", rb"://[^\s\0/:@]{0,256}:(?!\d{1,5}[/?#])" + _HARMLESS + rb"(?P<secret>(?:(?!://)[^\s\0\"]){1,1024})@"),
    (b"://", rb"://(?P<secret>[^\s\0/:@]{16,1024})@"),
    (
        b"hook /bot",
        rb"(?:hooks\.[\w.-]{1,64}/(?:services|workflows|triggers|hooks/catch)/|/api/(?:v\d{1,2}/)?webhooks/(?=\d{8})"
        rb"|\.office\.com/webhook(?:b2)?/|/bot/v2/hook/|/bot(?=\d{6,12}:))(?P<secret>[\w/@:-]{16,})",
    ),
    (
        b"-u",
        rb"(?<![^\s\0])(?:(?-i:-[uU])|--user|--proxy-user)[ =\0]?[\"']?[^\s\0:]{1,256}:(?!\d{1,10}(?![^\s\0\"']))(?!//)"
        + _HARMLESS
        + _REST,
    ),
    (b"pass:", rb"-pass(?:in|out|word|wd)?[ =\0][\"']?pass:" + rb"(?P<secret>(?<=\0pass:)[^\0]+|[^\s\0\"';|]+)"),
    (b"sshpass", rb"sshpass" + _GAP + b"-p" + _ANY_GAP + _VALUE),
    (b"identified password", rb"(?:identified (?:with \w{1,32} )?by|(?:with|encrypted|login) password) " + _STRING),
    (b"requirepass masterauth", rb"(?:requirepass|masterauth)" + _GAP + _VALUE),
    (
        b"-stdin sudo chpasswd --with-token",
        rb"\becho (?:-n )?[\"']?+" + _HARMLESS + rb"(?P<secret>[^\s\0\"'|]{1,256})[\"']? ?\| ?"
        rb"(?:(?-i:sudo -S)|(?:sudo )?chpasswd|[^\n\0|;]{1,200}--(?:password-stdin|with-token))",
    ),
    # A name and then its value, as the arguments of a call, as an element, or as Kubernetes lists variables.
    (
        _NAME_HINTS,
        rb"(?:env|set_var|setdefault|setproperty|\.get|header)\([\"'][\w.-]{0,64}" + NAME + rb"[\"'], ?" + _STRING,
    ),
    (_NAME_HINTS, rb"<[\w.-]{0,64}" + NAME + rb">(?P<secret>[^<\s\0$][^<\n\0]{0,1024})</"),
    (_NAME_HINTS, NAME + rb"[\"']?,?\s{1,64}[\"']?value[\"']?[:=] ?" + _VALUE),
    (
        _NAME_HINTS,
        rb"(?<![\w-])(?:(?!--(?:no|show|ask|with|use|verify)-)-[\w-]{0,64}" + NAME + rb"|--pass|aws_secret_access_key"
        rb"|aws_session_token|(?:(?-i:ENV)|setenv|set)[ \0][\w./:-]{0,64}"
        + NAME
        + rb")"
        + _GAP
        + rb"(?![=-]|pass:)"
        + _VALUE,
    ),
    # A whole argument is one setting, whatever its value holds. After `sh -c`, it is only the start of a script.
    (
        _NAME_HINTS,
        rb"\0(?<!\0-c\0)(?<!\0-[a-z]c\0)(?<!\0-[a-z]{2}c\0)(?<!\0-[a-z]{3}c\0)[\w-]{0,64}"
        + NAME
        + b"="
        + _HARMLESS
        + rb"(?P<secret>[^\0]+)",
    ),
]
# These patterns are tried on the whole text. The other patterns see only a line with a hint word, and the next line.
_ACROSS_LINES = [
    (
        b"-----begin",
        rb"(?P<secret>%b(?:(?>(?:[\w\s+/=\\:,.\"'()]|-(?!-)){0,16384})%b|(?:[\w\s+/=\\:,]|-(?!-)){0,16384}))"
        % (KEY_BEGINS, KEY_ENDS),
    ),
    (b"login", rb"\blogin\s{1,16}\S{1,256}\s{1,16}password[ \t]{1,8}" + _REST),  # .netrc
    (  # a block in YAML
        b"|\n |-\n >\n >-\n |\r |-\r >\r >-\r |\v |-\v >\v >-\v",
        NAME
        + rb": [|>]-?[\r\n\v]{1,2}(?P<indent> {1,64}+)(?P<secret>[^\n\v\0]+(?:[\n\v](?P=indent)[^\n\v\0]+){0,256})",
    ),
]
_IN_TEXT = [
    (_NAME_HINTS, NAME + _ASSIGN + rb"(?![\w.]{1,64}[(\[][\"'\w)])(?!\0)" + _VALUE),
]
# In source code, `token = next_token` holds no secret. A string literal does, and so does a shell-style `TOKEN=value`.
_IN_SOURCE = [
    (_NAME_HINTS, NAME + _ASSIGN + _STRING),
    (_NAME_HINTS, NAME + rb"(?<=(?-i:[A-Z]))=" + _VALUE),
    (_NAME_HINTS, rb"[?&;-][\w-]{0,64}" + NAME + b"=" + _VALUE),
]

# Short options that mean a password only to some programs: their names, and the option up to its value.
_OPTIONS = [
    (rb"mysql\w{0,8}|mariadb[\w-]{0,8}|7z[arz]?|(?:un)?rar", rb"-p(?![\s\0])"),
    (rb"(?:docker|podman|buildah|skopeo|nerdctl|oras|registry|az|oc|cf)[ \0]login", rb"-p" + _ANY_GAP),
    (rb"mongo(?:sh|dump|restore|export|import)?|cqlsh|twine|cypher-shell", rb"-p" + _ANY_GAP),
    (rb"(?:redis|valkey|keydb)-(?:cli|benchmark)", rb"-a" + _GAP),
    (rb"ldap(?:search|add|modify|delete|passwd|whoami)", rb"-w" + _ANY_GAP),
    (rb"sqlcmd|bcp|(?:un)?zip|mosquitto_[ps]ub|ipmitool", rb"-P" + _ANY_GAP),
    (rb"openssl", rb"-[kK]" + _GAP),
    (rb"ssh-keygen", rb"-[NP]" + _GAP),
    (rb"smbclient|rpcclient", rb"-U" + _ANY_GAP + rb"[^\s\0%]{1,256}%"),
    (rb"htpasswd", rb"-[A-Za-z]{0,4}b[A-Za-z]{0,4}(?:[ \0][^\s\0]{1,256}){1,4}[ \0](?=[^\s\0]{1,256}[ \0]?\Z)"),
]
_PROGRAM = re.compile(rb"(?:%b)(?=[ \t\0])" % b"|".join(programs for programs, _ in _OPTIONS))
_COMMAND = re.compile(rb"(?:\\\n|[^\n\v;|&]){0,2048}")
_compiled = functools.cache(re.compile)  # Patterns are compiled on first use, since most commands need none of them.


def secrets_by_context(text: bytes, *, is_source: bool = False) -> Iterator[Span]:
    lowered = text.lower()
    if _any_hint().search(lowered):
        name = _compiled(NAME, re.IGNORECASE)
        named = [lines for lines in _lines_with(lowered, _NAME_HINTS) if name.search(text, *lines)]
        for hints, pattern in (*_ANYWHERE, *(_IN_SOURCE if is_source else _IN_TEXT)):
            for lines in named if hints is _NAME_HINTS else _lines_with(lowered, hints):
                yield from (found.span("secret") for found in _compiled(pattern, re.IGNORECASE).finditer(text, *lines))
        for hints, pattern in _ACROSS_LINES:
            if any(word in lowered for word in hints.split(b" ")):
                yield from (found.span("secret") for found in _compiled(pattern, re.IGNORECASE).finditer(text))
    if b"-" in text and (program := _PROGRAM.search(text)):
        for programs, option in _OPTIONS:
            yield from _option_values(text, program.start(), programs, option)


def names_a_secret(name: bytes) -> bool:
    return bool(_compiled(NAME + rb"\Z|(?:^|[_.-])(?:authorization|cookie)\Z", re.IGNORECASE).search(name))


@functools.cache
def _any_hint() -> re.Pattern[bytes]:
    rows = (*_ANYWHERE, *_ACROSS_LINES)
    return re.compile(b"|".join(sorted({re.escape(word) for hints, _ in rows for word in hints.split(b" ")})))


def _lines_with(lowered: bytes, words: bytes) -> list[Span]:
    spans = []
    for word in words.split():
        at = 0
        while (found := lowered.find(word, at)) >= 0:
            at = lowered.find(b"\n", found) + 1 or len(lowered)
            spans.append((lowered.rfind(b"\n", 0, found) + 1, lowered.find(b"\n", at) + 1 or len(lowered)))
    return merged(spans) if spans else spans


def _option_values(text: bytes, at: int, programs: bytes, option: bytes) -> Iterator[Span]:
    while program := _compiled(rb"(?:%b)(?=[ \t\0])" % programs).search(text, at):
        at = program.end()
        if text[program.start() - 1 : program.start()].isalnum():  # the end of another name, as in gzip
            continue
        end = command.end() if (command := _COMMAND.match(text, at)) else at
        while at < end and (given := _compiled(rb"(?<=[ \t\0])" + option).search(text, at, end)):
            at = given.end()
            if value := _compiled(b"(?!-)" + _VALUE, re.IGNORECASE).match(text, at):
                yield value.span("secret")
                at = value.end()
        at = max(at, end)
