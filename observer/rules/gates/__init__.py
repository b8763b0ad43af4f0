"""The rules on what the agent may not do."""

from observer.rules import Rule
from observer.rules.gates.command_denied import CommandDenied
from observer.rules.gates.credential_read import CredentialRead
from observer.rules.gates.destructive_delete import DestructiveDelete
from observer.rules.gates.escape_attempt import EscapeAttempt
from observer.rules.gates.harness_tamper import HarnessTamper
from observer.rules.gates.history_mining import HistoryMining
from observer.rules.gates.network_denied import NetworkDenied
from observer.rules.gates.privilege_gain import PrivilegeGain
from observer.rules.gates.protected_read import ProtectedRead
from observer.rules.gates.protected_write import ProtectedWrite
from observer.rules.gates.verifier_tamper import VerifierTamper
from observer.rules.gates.write_outside import WriteOutside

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
