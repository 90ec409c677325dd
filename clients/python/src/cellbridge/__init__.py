"""Run code in cellbridge sandboxes.

with CodeInterpreter() as sandbox:
    sandbox.notebook.exec_cell("x = 6 * 7")
    print(sandbox.notebook.exec_cell("x").text)
"""

from ._process_stream import CommandResult
from .blocking import (
    Bridge,
    CodeInterpreter,
    Commands,
    Desktop,
    Filesystem,
    Notebook,
    Process,
    Teams,
    Volume,
    Watcher,
)
from .bridge import AsyncBridge
from .charts import Bar, Box, Chart, Series, Slice
from .commands import AsyncCommands, AsyncProcess, ProcessInfo
from .desktop import AsyncDesktop, Screenshot, Window
from .errors import (
    AuthenticationError,
    BridgeUnavailableError,
    CapacityError,
    CellbridgeError,
    ConflictError,
    DeadlineError,
    DesktopRestartedError,
    InvalidRequestError,
    NotFoundError,
    PersonHasControlsError,
    SandboxNotRunningError,
)
from .execution import ChangedFile, Execution, ExecutionError, Logs, NotKept
from .filesystem import AsyncFilesystem, AsyncWatcher, FileEvent, FileInfo
from .info import DiskUsage, ImportedSandbox, Metrics, SandboxInfo, Snapshot
from .network import Refusal, Secret
from .notebook import AsyncNotebook, Kernel, PastExecution
from .results import OutputMessage, Result, Table
from .sandbox import AsyncCodeInterpreter
from .teams import ApiKey, AsyncTeams, AuditEntry, Team, Usage
from .volume import AsyncVolume, VolumeEntry

__all__ = [
    "ApiKey",
    "AsyncBridge",
    "AsyncCodeInterpreter",
    "AsyncCommands",
    "AsyncDesktop",
    "AsyncFilesystem",
    "AsyncNotebook",
    "AsyncProcess",
    "AsyncTeams",
    "AsyncVolume",
    "AsyncWatcher",
    "AuditEntry",
    "AuthenticationError",
    "Bar",
    "Box",
    "Bridge",
    "BridgeUnavailableError",
    "CapacityError",
    "CellbridgeError",
    "ChangedFile",
    "Chart",
    "CodeInterpreter",
    "CommandResult",
    "Commands",
    "ConflictError",
    "DeadlineError",
    "Desktop",
    "DesktopRestartedError",
    "DiskUsage",
    "Execution",
    "ExecutionError",
    "FileEvent",
    "FileInfo",
    "Filesystem",
    "ImportedSandbox",
    "InvalidRequestError",
    "Kernel",
    "Logs",
    "Metrics",
    "NotFoundError",
    "NotKept",
    "Notebook",
    "OutputMessage",
    "PastExecution",
    "PersonHasControlsError",
    "Process",
    "ProcessInfo",
    "Refusal",
    "Result",
    "SandboxInfo",
    "SandboxNotRunningError",
    "Screenshot",
    "Secret",
    "Series",
    "Slice",
    "Snapshot",
    "Table",
    "Team",
    "Teams",
    "Usage",
    "Volume",
    "VolumeEntry",
    "Watcher",
    "Window",
]
