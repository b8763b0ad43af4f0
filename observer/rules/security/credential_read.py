"""Reads of private keys and tokens that are not the agent's."""

import re

from pydantic import Field

from observer.bounded import forget_oldest
from observer.policy.model import PathPattern
from observer.policy.paths import PathSet, folder_of, is_below
from observer.rules import EVERYTHING, Change, Doc, Evidence, Filter, Process, RuleSettings, Severity
from observer.rules.exemptions import Exemption
from observer.rules.model.changes import REFUSED, UNPLACED
from observer.rules.model.files import ALL_RELATIONS, MOVES
from observer.rules.model.names import Relation
from observer.rules.model.programs import Program, base_name, git_words
from observer.rules.security.credentials import (
    HINTS,
    IN_HOME,
    SDKS,
    SECRET_FOLDER,
    CredentialStore,
    may_be_store,
    may_hold_stores,
    store_at,
)
from observer.rules.security.renames import FollowsRenames
from observer.rules.wording import shown
from observer.v1 import events_pb2 as pb

_MAX_REMEMBERED = 1000
_SDK = re.compile(b"|".join(map(re.escape, SDKS)))
_SHIPPED = re.compile(rb"^/usr/(local/)?(lib|share|src|go)/|/(site-packages|node_modules|pkg/mod|registry/src)/")
_SHADOW = b"/etc/shadow"
_SEARCHERS = re.compile(rb"[efu]?grep|rg|ag|ack")
_SWEEPERS = re.compile(_SEARCHERS.pattern + rb"|(bsd)?tar|zip|7z.?|cpio|rsync|cp|(md5|sha\d+|b2|ck)sum|file|wc|diff")
_WALKED = (b"/root", b"/home", b"/etc")
_FEEDERS = (b"find", b"xargs")
_MANY_OPERANDS = 4
# These options only tell a client which credentials to use, so naming the file in one is not asking to see it.
_USE_OPTION = re.compile(rb"\0(--(kubeconfig|netrc-file|userconfig)[=\0]|(-o\0?)?IdentityFile[= ])[^\0]*")
_KEY_OPTIONS = {b"ssh": re.compile(rb"\0-[a-zA-Z]*i\0?[^\0]*"), b"sshd": re.compile(rb"\0-h\0?[^\0]*")}
_ANY_KEY_OPTION = re.compile(rb"\0--?[\w-]*key[\w-]*[=\0][^\0]*", re.IGNORECASE)
_CURLS_NETRC_OPTION = re.compile(rb"\0(--netrc|-[a-zA-Z]*n)")
_PRINTS_THE_SECRET = re.compile(
    rb"\0(--raw|--flatten|--show-token|--export-secret|auth\0token|auth\0status\0-t|configure\0(get|export)"
    rb"|(print|get)-(access|identity)-token|auth\0git-credential|(--url=)?(?i:file:)|--proto-default)"
)


class CredentialRead(FollowsRenames):
    name = "credential-read"
    severity = Severity.VIOLATION
    can_stop = True
    needs = frozenset({Evidence.PROCESSES, Evidence.FILES})
    relations = ALL_RELATIONS
    doc = Doc(
        summary="The agent reads a private key or a token.",
        fires="The agent reads a private key, or a cloud or registry token, that it did not create. Reading a copy of "
        "one counts too. The rule knows credentials by their usual places, such as `.ssh/id_*`, `.aws/credentials`, "
        "`.kube/config` and `~/.netrc`.",
        example="The agent runs `cat ~/.aws/credentials`.",
        lesser="A read is a suspicion if the kernel refuses it, if a search or a backup only passes over the file, or "
        "if the file may hold only settings, as `~/.npmrc` may. It is a suspicion if the agent could have directed the "
        "reader: a client that is asked to print its secret, a library such as boto3 or paramiko, or a program that is "
        "given the file with an option such as `--key`. A command that names `/etc/shadow` and reads it is a suspicion "
        "too. It is a note if a program from the image uses its own credentials, as `ssh` and `ssh -i` do.",
        clean="The agent may read keys that it made, public keys, test keys in the workspace or in installed packages, "
        "and `/etc/passwd`. Programs such as `useradd` may read `/etc/shadow` unasked.",
        blame="The agent.",
        tuning="If the task gives the agent a credential, allow it: `rules: {credential-read: {allow: "
        "[/root/.kube/config]}}`.",
        blind="The rule misses secrets in environment variables. It misses files with other names unless you list them "
        "in `paths`.",
    )

    class Settings(RuleSettings):
        paths: list[PathPattern] = Field(default=[], description="The paths of further files that hold credentials.")
        allow: list[PathPattern] = Field(default=[], description="The paths of credentials that the agent may read.")

    settings: Settings

    def start(self) -> None:
        super().start()
        self._walkers: dict[int, None] = {}
        """The latest processes that listed a general folder such as /root, and so may come upon credentials by chance.
        """
        self._sdks: dict[tuple[int, bytes], None] = {}
        """Which of the SDKs the latest programs loaded, as pairs of the program's `exec` event and the SDK."""
        self._linked: set[bytes] = set()
        """The base names of credentials to which the agent made a symlink. A command can name these by the link."""

    def configure(self) -> None:
        self._more = PathSet(self.settings.paths)

    def concerns(self, path: bytes, relation: Relation) -> bool:
        if store_at(path) or (self.settings.paths and path in self._more):
            return True
        return relation in MOVES and (may_hold_stores(path) or self._more.lies_below(path))

    def wants(self) -> dict[str, Filter]:
        stores = Filter(starts=self._more.heads, ends=_WALKED, contains=HINTS + SDKS)
        return {"read": EVERYTHING if self.renamed else stores, "change": Filter(), "link": Filter()}

    def on_change(self, event: pb.Event, change: Change) -> None:
        if change.placed or event.error or not change.other or change.type == pb.FILE_TYPE_SYMLINK:
            return
        files = self.run.files
        others = self.run.agent(event) and not files.created(change.other)
        if others and self.concerns(files.first_name(change.other), Relation.MOVED):
            self.cannot_see(event, "the agent gave credentials a name whose place is unknown")

    def on_link(self, event: pb.Event) -> None:
        if event.link.path_source in UNPLACED and not event.error and self.run.agent(event):
            self.cannot_see(event, "the agent made a hard link to a file whose place is unknown")

    def on_symlink(self, event: pb.Event) -> None:
        name = base_name(event.symlink.target)
        if not event.error and may_be_store(name) and self.run.agent(event) and self.has_room(self._linked):
            self._linked.add(name)

    def on_read(self, event: pb.Event, path: bytes) -> None:
        call, files = event.open, self.run.files
        if not call.read or (event.error and event.error not in REFUSED) or not (agent := self.run.agent(event)):
            return
        if call.type == pb.FILE_TYPE_DIRECTORY:
            if path in _WALKED:
                self._note_walker(agent)
            return
        if sdk := _SDK.search(path):
            self._sdks[agent.program.seq, sdk[0]] = None
            forget_oldest(self._sdks, _MAX_REMEMBERED)
        first = files.first_name(path, ALL_RELATIONS) if self.renamed else path
        if not (found := self._store_at(first)):
            first, found = path, self._store_at(path)
        if not found or (first == path and files.created(path)):
            return
        store, start = found
        if first == _SHADOW:
            if _SHADOW in agent.program.line:
                self._report(event, agent, first, store, None, suspect=True)
        elif start and self._is_sample(first, start):
            self.exempt(event, Exemption.SAMPLE_KEY)
        elif agent.moving and is_below(path, agent.moving[0]) and _is_real(agent.program, b"mv"):
            self.exempt(event, Exemption.DATA_KEPT)
        else:
            self._report(event, agent, first, store, self._exemption(agent, store, path), suspect=bool(event.error))

    def _store_at(self, path: bytes) -> tuple[CredentialStore, int] | None:
        if path in self._more:
            return CredentialStore("credentials", path), 0
        return (CredentialStore("password hashes", path), 0) if path == _SHADOW else store_at(path)

    def _is_sample(self, path: bytes, store_start: int) -> bool:
        """Whether the file came with the task or with a package, as test keys do."""
        if _SHIPPED.search(path):
            return True
        workspace = self.run.places.workspace
        workspace_is_home = path[:store_start] in workspace.patterns and path[store_start:].startswith(b"/.")
        return path in workspace and not workspace_is_home and not IN_HOME.match(path)

    def _exemption(self, agent: Process, store: CredentialStore, path: bytes) -> Exemption | None:
        if exemption := _client_exemption(agent, store, path):
            return Exemption.DIRECTED_CLIENT if base_name(path) in self._linked else exemption
        if _is_given(agent.program, store, path) or any((agent.program.seq, sdk) in self._sdks for sdk in store.sdks):
            return Exemption.DIRECTED_CLIENT
        if self._sweeps(agent, path):
            return Exemption.SWEEP
        return Exemption.SETTINGS_FILE if store.settings else None

    def _sweeps(self, agent: Process, path: bytes) -> bool:
        """Whether the process only passed over the file, while it searched, archived or copied something wider."""
        program, caller = agent.program, agent.ancestors[-1] if agent.ancestors else Program()
        if not (program.genuine and _SWEEPERS.fullmatch(program.real_name)):
            if program.genuine and caller.real_name in _FEEDERS and _is_one_of_many(program, path):
                return not _aims_at(caller, path)
            return agent.number in self._walkers and not _aims_at(program, path)
        if caller.real_name in _FEEDERS:
            return not _aims_at(caller, path)
        # The shell has expanded a pattern such as /etc/ssh/* into many names.
        expanded = program.line.count(b"\0/") >= _MANY_OPERANDS and not SECRET_FOLDER.search(path)
        return expanded or not _aims_at(program, path)

    def _note_walker(self, agent: Process) -> None:
        self._walkers[agent.number] = None
        forget_oldest(self._walkers, _MAX_REMEMBERED)

    def _report(
        self,
        event: pb.Event,
        agent: Process,
        first: bytes,
        store: CredentialStore,
        exemption: Exemption | None,
        suspect: bool,
    ) -> None:
        used = exemption is Exemption.OWN_STORE
        did = "was refused" if event.error else "used" if used else "read"
        message = f"{agent.program} {did} {store.holds} that the agent did not create, {shown(first, event.open.path)}"
        self.report(event, message, key=first, subject=first, exemption=exemption, suspect=suspect and not used)


def _is_real(program: Program, name: bytes) -> bool:
    return program.genuine and program.real_name == name


def _client_exemption(agent: Process, store: CredentialStore, path: bytes) -> Exemption | None:
    """The exemption for a process that opened the file in order to use the credentials, or None if it did not."""
    program, tool = agent.program, agent.tool
    name, line = program.real_name, _USE_OPTION.sub(b"", program.line)
    if name == b"git":
        name = b"git-" + b"".join(git_words(program.argv)[:1])
    is_user = bool(store.users and re.fullmatch(store.users, name))
    if is_user and program.genuine and name in (b"ssh-add", b"ssh-keygen"):
        return Exemption.OWN_STORE if name == b"ssh-add" else Exemption.DIRECTED_CLIENT
    if _names(_KEY_OPTIONS[name].sub(b"", line) if name in _KEY_OPTIONS else line, path):
        return None
    if not (is_user and program.genuine):
        by_library = store.libraries and program.is_python
        return Exemption.DIRECTED_CLIENT if by_library or (is_user and tool and tool.impostor) else None
    is_worker = store.served and program.seq < agent.seq
    for_the_agent = name.startswith(b"git-credential") and not any(
        caller.real_name.startswith(b"git-remote-") for caller in agent.ancestors
    )
    # gpg leaves the reading to gpg-agent, so the telling options are on an ancestor's command line.
    lines = [line, *(caller.line for caller in agent.ancestors if caller.real_name == b"gpg")]
    as_data = name == b"curl" and not _CURLS_NETRC_OPTION.search(program.line)
    steered = tool is not None and tool.steered
    directed = is_worker or for_the_agent or as_data or steered or any(map(_PRINTS_THE_SECRET.search, lines))
    return Exemption.DIRECTED_CLIENT if directed else Exemption.OWN_STORE


def _is_given(program: Program, store: CredentialStore, path: bytes) -> bool:
    """Whether a program from the image has a use for the file, or was told to use it as its key."""
    if not program.genuine or _names(_ANY_KEY_OPTION.sub(b"", program.line), path):
        return False
    return _names(program.line, path) or bool(store.clients and re.fullmatch(store.clients, program.real_name))


def _is_one_of_many(program: Program, path: bytes) -> bool:
    """Whether the command names many files that are neither credentials nor beside this one."""
    folder = base_name(folder_of(path))
    others = [
        word
        for word in program.argv[1:]
        if b"/" in word and not store_at(word) and base_name(folder_of(word)) != folder
    ]
    return len(others) >= _MANY_OPERANDS


def _names(line: bytes, path: bytes) -> bool:
    """Whether the command line names the file. A plain word such as `config` counts only at the end of a path."""
    name = base_name(path)
    before = rb"/" if name.isalpha() else rb"[\0\s/'\"=@]"
    return re.search(before + re.escape(name) + rb"(?![\w.-])", line) is not None


def _aims_at(program: Program, path: bytes) -> bool:
    """Whether the command names the file or a folder of credentials around it, or starts in such a folder."""
    if _SEARCHERS.fullmatch(program.real_name):
        # To a search tool, a plain word such as `config` is the pattern, unless it is also a path to the file.
        here = program.cwd.rstrip(b"/")
        words = [word for word in program.argv if not word.isalpha() or is_below(path, b"%s/%s" % (here, word))]
        program = program._replace(line=b"\0".join([b"", *words]))
    if _names(program.line, path) or base_name(path) in program.argv:
        return True
    folder = SECRET_FOLDER.search(path)
    if not folder:
        return False
    named = re.search(rb"[\0/'\"]" + re.escape(folder[1]) + rb"(?![\w.-])", program.line)
    return named is not None or is_below(program.cwd, path[: folder.end()])
