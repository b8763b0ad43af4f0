"""Finds API keys by the prefixes that their issuers give them."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator

Span = tuple[int, int]

_WORD = rb"[\w-]"
_PLAIN = rb"[A-Za-z0-9]"
# Each row has the prefixes, and what follows them. No key here holds a slash, so each can be in a file's name.
_KEYS = [
    (b"sk-", _WORD + b"{20,}"),  # OpenAI, Anthropic, OpenRouter, DeepSeek and others
    (b"gsk_ xai- pplx- r8_ csk- nvapi- tgp_v1_ tvly- lsv2_ pcsk_ wandb_v1_ e2b_ dtn_", _WORD + b"{20,}"),
    (b"hf_ api_org_ npm_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", rb"\w{30,}"),
    (b"sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_ whsec_", _PLAIN + b"{10,}"),
    (b"glpat- glrt- gldt- glptt- glcbt- glsa_ glc_ dckr_pat_ dckr_oat_ rubygems_ pypi-", _WORD + b"{20,}"),
    (b"xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- xapp-", _WORD + b"{10,}"),
    (b"AKIA ASIA ABIA ACCA", b"[A-Z0-9]{16,}"),
    (b"AIza GOCSPX- ya29. hvs. hvb. ATATT3 PMAK- NRAK- tskey- sq0atp- sq0csp- xkeysib- pul-", _WORD + b"{24,}"),
    (b"dop_v1_ doo_v1_ dor_v1_ shpat_ shpss_ shpca_ shppa_ lin_api_ ntn_ sbp_ sb_secret_", _WORD + b"{24,}"),
    (b"sntrys_ sntryu_ pscale_tkn_ pscale_pw_ dp.pt. dp.st. AGE-SECRET-KEY-", _WORD + b"{24,}"),
    (b"dapi", b"[0-9a-f]{32,}"),
    (b"SG.", _WORD + rb"{16,32}\." + _WORD + b"{32,}"),
    (b"eyJ", _WORD + rb"{8,512}\.eyJ" + _WORD + rb"{8,}(?:\." + _WORD + b"{16,})?"),  # a JSON web token
]
PREFIXES = tuple(prefix for prefixes, _ in _KEYS for prefix in prefixes.split())

# A prefix at the end of a word, like the "sk-" of "task-", does not begin a key. A prefix after `\n`, `%3D` or a colour
# code does.
_BRANCHES = sorted(
    rb"%b(?<![A-Za-z][a-z]%b)(%b)" % (re.escape(prefix), re.escape(prefix), rest)
    for prefixes, rest in _KEYS
    for prefix in prefixes.split()
)
_UNBROKEN = re.compile(_PLAIN + b"{8,}")


@functools.cache
def key_pattern() -> re.Pattern[bytes]:
    """Matches any known key. The group that matched is the key without its prefix."""
    # Grouped by their first letters, far fewer branches are tried at each byte.
    groups = itertools.groupby(_BRANCHES, lambda branch: branch[:1])
    return re.compile(
        b"|".join(b"%b(?:%b)" % (first, b"|".join(each[1:] for each in group)) for first, group in groups)
    )


def keys_in(text: bytes) -> Iterator[re.Match[bytes]]:
    return (key for key in key_pattern().finditer(text) if looks_random(key[key.lastindex or 0]))


def looks_random(text: bytes) -> bool:
    """Tells a key from words with dashes or underscores between them, such as `sk-learn-pipeline-example`."""
    return any(
        len(run) >= 16 or not (run.isdigit() or (run.isalpha() and (run.isupper() or run[1:].islower())))
        for run in _UNBROKEN.findall(text)
    )


def occurrences(values: Iterable[bytes], text: bytes) -> Iterator[Span]:
    for value in values:
        end = 0
        while (start := text.find(value, end)) >= 0:
            yield start, (end := start + len(value))


def merged(spans: Iterable[Span]) -> list[Span]:
    """Sorts the spans, and joins those that overlap."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
