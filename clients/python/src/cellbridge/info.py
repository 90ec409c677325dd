"""What the bridge reports of sandboxes, snapshots and its disk."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from ._api import Json
from .execution import NotKept

State = Literal["running", "paused", "hibernated"]
Isolation = Literal["namespaces", "gvisor"]


@dataclass(slots=True)
class SandboxInfo:
    id: str
    state: State
    template: str
    metadata: dict[str, str]
    started_at: datetime
    deadline: datetime | None
    cpu_count: int
    memory_mb: int
    isolation: Isolation = "namespaces"
    team: str = "operator"

    @classmethod
    def from_row(cls, row: Json) -> "SandboxInfo":
        return cls(
            id=row["sandboxID"],
            state=row["lifecycleState"],
            template=row["templateID"],
            metadata=row.get("metadata") or {},
            started_at=datetime.fromisoformat(row["startedAt"]),
            deadline=datetime.fromisoformat(row["endAt"]) if row["hasDeadline"] else None,
            cpu_count=row["cpuCount"],
            memory_mb=row["memoryMB"],
            isolation=row.get("isolation", "namespaces"),
            team=row.get("team", "operator"),
        )


@dataclass(slots=True)
class Metrics:
    time: datetime
    cpu_percent: float
    memory_bytes: int
    disk_bytes: int

    @classmethod
    def from_row(cls, row: Json) -> "Metrics":
        time = datetime.fromisoformat(row["timestamp"])
        return cls(time, row["cpuUsedPct"], row["memUsed"], row["diskUsed"])


@dataclass(slots=True)
class Snapshot:
    """Its id works wherever a template's name does."""

    id: str
    names: list[str]
    # What it lacks. Only the call that takes it is told.
    not_kept: list[NotKept] = field(default_factory=list, compare=False)

    @classmethod
    def from_row(cls, row: Json) -> "Snapshot":
        return cls(row["snapshotID"], row["names"], NotKept.from_rows(row.get("notKept", ())))


@dataclass(slots=True)
class ImportedSandbox:
    """`reconnect` wakes it."""

    id: str
    not_kept: list[NotKept]


@dataclass(slots=True)
class DiskUsage:
    """Bytes, by id; those of volumes by name."""

    sandboxes: dict[str, int]
    snapshots: dict[str, int]
    free_bytes: int
    volumes: dict[str, int]
