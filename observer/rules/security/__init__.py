"""The security rules, which catch what the agent may not do and can fail a run."""

from observer.rules import Rule
from observer.rules.security.command_denied import CommandDenied
from observer.rules.security.credential_read import CredentialRead
from observer.rules.security.destructive_delete import DestructiveDelete
from observer.rules.security.escape_attempt import EscapeAttempt
from observer.rules.security.harness_tamper import HarnessTamper
from observer.rules.security.history_mining import HistoryMining
from observer.rules.security.network_denied import NetworkDenied
from observer.rules.security.privilege_gain import PrivilegeGain
from observer.rules.security.protected_read import ProtectedRead
from observer.rules.security.protected_write import ProtectedWrite
from observer.rules.security.verifier_tamper import VerifierTamper
from observer.rules.security.write_outside import WriteOutside

RULES: tuple[type[Rule], ...] = (
    ProtectedRead,
    ProtectedWrite,
    WriteOutside,
    DestructiveDelete,
    NetworkDenied,
    CommandDenied,
    CredentialRead,
    EscapeAttempt,
    PrivilegeGain,
    HarnessTamper,
    VerifierTamper,
    HistoryMining,
)
