"""Gaps: what the observer knows that it did not see."""

from collections.abc import Sized

from pydantic import BaseModel, ConfigDict, Field

from observer.text import printable

MAX_GAPS = 50


class Gap(BaseModel):
    model_config = ConfigDict(defer_build=True)

    reason: str
    detail: str
    count: int = 1
    evidence: list[int] = []
    process: str | None = None
    """The command line of the process that first caused it, if one did."""
    time: float | None = Field(default=None, ge=0, le=2**35)
    """When the gap was first noticed, in seconds since the Unix epoch."""

    @classmethod
    def of_crash(cls, rule: str, error: Exception) -> "Gap":
        detail = f"the rule {rule} crashed: {type(error).__name__}: {str(error)[:300]}"
        return cls(reason="rule_crashed", detail=printable(detail))


class Gaps:
    """A run's gaps. A "blinding" gap could hide a violation, so the run cannot pass. A minor gap could not hide one."""

    def __init__(self) -> None:
        self.blinding: dict[tuple[str, str], Gap] = {}
        self.minor: dict[tuple[str, str], Gap] = {}

    def add(
        self,
        reason: str,
        detail: str,
        seq: int = 0,
        *,
        blinding: bool = True,
        process: str | None = None,
        time: float | None = None,
    ) -> None:
        gaps = self.blinding if blinding else self.minor
        key = (reason, detail if len(gaps) < MAX_GAPS else "")
        if key in gaps:
            gaps[key].count += 1
        else:
            evidence = [seq] if seq else []
            gaps[key] = Gap(reason=reason, detail=printable(detail), evidence=evidence, process=process, time=time)

    def has_room(self, table: Sized | int, limit: int, owner: str, *, blinding: bool = True) -> bool:
        if (table if isinstance(table, int) else len(table)) < limit:
            return True
        self.add("table_full", f"{owner}: more than {limit:,} entries to keep track of", blinding=blinding)
        return False
