"""Where credentials are usually kept, and which programs have a reason to open them."""

import re
from typing import NamedTuple

_HOME = rb"^(/root|/home/[^/]+)"
_SSH = rb"ssh|sshd(-\w+)?|ssh-add|ssh-keygen"
_SSH_SDKS = (b"/paramiko/", b"/asyncssh/", b"/net/ssh/", b"/node_modules/ssh2/")
_PROVISIONERS = rb"terraform.*|tofu|packer|pulumi.*|rclone"
_GIT_HELPERS = rb"git-(remote|credential)-\w+"
_PYTHON_TOOLS = rb"pip[\d.]*|uvx?|poetry|pdm|hatch|twine|conda|(micro)?mamba|tox|pipx|pipenv"


class CredentialStore(NamedTuple):
    """A kind of file that holds credentials. `path`, `users` and `clients` are regular expressions."""

    holds: str
    path: bytes
    users: bytes = b""
    """The programs that open the file of their own accord."""
    libraries: bool = False
    """Whether common Python libraries open the file too, in whichever script imports them."""
    settings: bool = False
    """Whether the file often holds only settings, and no secret."""
    served: bool = False
    """Whether the `users` are servers that read the file as they start. A read by one of their workers is suspect."""
    clients: bytes = b""
    """Further programs that use the file, but that the agent could as easily tell to show it."""
    sdks: tuple[bytes, ...] = ()
    """Parts of the paths of libraries that open the file for whichever program has loaded them."""


_STORES = (
    CredentialStore(
        "a private key",
        rb"/\.ssh/(id_[^/.]+|identity|[^/]+\.(pem|key)|[^/]+_(rsa|ecdsa|ed25519|key))",
        _SSH,
        clients=rb"dbclient|" + _PROVISIONERS,
        sdks=_SSH_SDKS,
    ),
    CredentialStore(
        "a private key", rb"/id_(rsa|dsa|ecdsa|ed25519)(_sk)?|^/etc/ssh/ssh_host_\w+_key", _SSH, sdks=_SSH_SDKS
    ),
    CredentialStore(
        "a private key",
        rb"^/etc/ssl/private/[^/]+",
        rb"nginx|apache2|httpd|postgres|haproxy|dovecot|smtpd",
        served=True,
        clients=rb"stunnel\d?|caddy|lighttpd|traefik|envoy|squid|mysqld|mariadbd|mongod|slapd|exim\d?|tlsmgr|(vs|pro)ftpd"
        rb"|mosquitto|openvpn|(redis|valkey)-(server|check-rdb)",
    ),
    CredentialStore("a private key", rb"/\.gnupg/(private-keys-v1\.d/[^/]+|secring\.gpg)", rb"gpg.*"),
    CredentialStore(
        "cloud credentials",
        rb"/\.aws/(credentials|(sso|cli)/cache/[^/]+)",
        rb"aws",
        clients=rb"s3cmd|s5cmd|duckdb|" + _PROVISIONERS,
        sdks=(b"/botocore/", b"/@aws-sdk/", b"/aws-sdk"),
    ),
    CredentialStore(
        "cloud credentials",
        rb"/\.config/gcloud/(.*credentials[^/]*|access_tokens\.db|.*/adc\.json)",
        rb"gcloud.*",
        clients=rb"gsutil|bq|" + _PROVISIONERS,
        sdks=(b"/google/auth/", b"/google-auth-library/"),
    ),
    CredentialStore(
        "cloud credentials", rb"/\.azure/(accessTokens\.json|msal_token_cache\.\w+)", rb"az|azure", sdks=(b"/msal/",)
    ),
    CredentialStore(
        "cluster credentials",
        rb"/\.kube/config|/secrets/[\w.]+/serviceaccount/(.*/)?token",
        rb"kubectl|helm",
        clients=rb"k3s|k3d|kind|minikube|oc|flux|" + _PROVISIONERS,
        sdks=(b"/kubernetes/config/", b"/@kubernetes/"),
    ),
    CredentialStore("a registry token", rb"/containers/auth\.json", rb"podman|buildah|skopeo"),
    CredentialStore("a registry token", rb"/\.cargo/credentials(\.toml)?|/\.gem/credentials", rb"cargo|gem|bundle"),
    CredentialStore("a registry token", _HOME + rb"/\.pypirc", _PYTHON_TOOLS + rb"|setup"),
    CredentialStore("registry settings", rb"/\.docker/config\.json", rb"docker.*|podman|buildah|skopeo", settings=True),
    CredentialStore("registry settings", _HOME + rb"/\.npmrc", rb"np[mx]|yarn|pnpm|bun|corepack", settings=True),
    CredentialStore(
        "a registry token", rb"/\.cache/huggingface/(token|stored_tokens)", rb"hf|huggingface-cli", libraries=True
    ),
    CredentialStore(
        "an access token", rb"/\.git-credentials|/\.config/(git/credentials|gh/hosts\.yml)", _GIT_HELPERS + rb"|gh"
    ),
    CredentialStore(
        "an access token",
        _HOME + rb"/\.netrc",
        rb"curl|wget|go|cargo|ftp|%s|%s" % (_GIT_HELPERS, _PYTHON_TOOLS),
        libraries=True,
    ),
)
_STORE = re.compile(b"|".join(rb"(?P<s%d>(?:%s)\Z)" % (index, store.path) for index, store in enumerate(_STORES)))
HINTS = (
    *(b"/.ssh", b"/.gnupg", b"/.aws", b"/.config", b"/.azure", b"/.kube", b"/.docker", b"/.cargo", b"/.gem"),
    *(b"/.npmrc", b"/.pypirc", b"/.netrc", b"/.git-cred", b"/.cache/hugg"),
    *(b"/id_", b"/etc/ss", b"/etc/sh", b"/secrets/", b"/containers/"),
)
"""Every store's path contains one of these and few other paths do, which makes them a cheap first test."""
SDKS = tuple(dict.fromkeys(sdk for store in _STORES for sdk in store.sdks))
_HINT = re.compile(b"|".join(map(re.escape, HINTS)))
_STORE_FOLDER = re.compile(
    rb"/\.(ssh|gnupg|aws|config|azure|kube|docker|cargo|gem)(/[\w.-]+)?\Z|^/etc/ss[hl](/private)?\Z"
)
_ABOVE_STORES = re.compile(_HOME + rb"(/\.cache(/huggingface)?)?|/home|/etc")
_USUAL_FOLDERS = tuple(
    b"/root/" + folder
    for folder in (b"", b".ssh/", b".aws/", b".kube/", b".docker/", b".cargo/", b".config/gh/", b".cache/huggingface/")
)
IN_HOME = re.compile(_HOME + rb"/\.")
SECRET_FOLDER = re.compile(rb"/(\.(ssh|gnupg|aws|azure|kube)|private|gcloud|serviceaccount)(?=/)")
"""A folder that exists only to hold credentials, so a search of it is a search for them."""


def store_at(path: bytes) -> tuple[CredentialStore, int] | None:
    """The kind of store that the path names, and the offset in the path at which the store's usual name begins."""
    found = _STORE.search(path) if _HINT.search(path) else None
    return (_STORES[int(str(found.lastgroup)[1:])], found.start()) if found else None


def may_be_store(name: bytes) -> bool:
    """Whether a file with this base name is a store, if it is in one of the usual folders."""
    return any(store_at(folder + name) for folder in _USUAL_FOLDERS)


def may_hold_stores(folder: bytes) -> bool:
    return bool(_ABOVE_STORES.fullmatch(folder) or _STORE_FOLDER.search(folder))
