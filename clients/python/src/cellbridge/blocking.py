"""The blocking client. Each class holds its asyncio twin, and runs that one's methods."""

import functools
from collections.abc import Callable, Coroutine
from types import TracebackType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack

from ._api import ConnectionOptions
from ._io import BlockingIo, run_to_end
from .bridge import AsyncBridge
from .commands import AsyncCommands, AsyncProcess
from .desktop import AsyncDesktop
from .filesystem import AsyncFilesystem, AsyncWatcher
from .notebook import AsyncNotebook
from .sandbox import AsyncCodeInterpreter, SandboxOptions, connect_session, create_session
from .teams import AsyncTeams
from .volume import AsyncVolume

Twin = TypeVar("Twin")
P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")


class _Blocking(Generic[Twin]):
    def __init__(self, twin: Twin) -> None:
        self._twin = twin


def _converted(
    method: Callable[Concatenate[Twin, P], Coroutine[Any, Any, T]], convert: Callable[[T], U]
) -> Callable[Concatenate[_Blocking[Twin], P], U]:
    @functools.wraps(method)
    def run(self: _Blocking[Twin], /, *args: P.args, **kwargs: P.kwargs) -> U:
        return convert(run_to_end(method(self._twin, *args, **kwargs)))

    return run


def _blocking(
    method: Callable[Concatenate[Twin, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[_Blocking[Twin], P], T]:
    return _converted(method, lambda result: result)


class Notebook(_Blocking[AsyncNotebook]):
    exec_cell = _blocking(AsyncNotebook.exec_cell)
    start_cell = _blocking(AsyncNotebook.start_cell)
    follow = _blocking(AsyncNotebook.follow)
    history = _blocking(AsyncNotebook.history)
    create_kernel = _blocking(AsyncNotebook.create_kernel)
    list_kernels = _blocking(AsyncNotebook.list_kernels)
    interrupt = _blocking(AsyncNotebook.interrupt)
    restart_kernel = _blocking(AsyncNotebook.restart_kernel)
    shutdown_kernel = _blocking(AsyncNotebook.shutdown_kernel)
    export = _blocking(AsyncNotebook.export)


class Watcher(_Blocking[AsyncWatcher]):
    events = _blocking(AsyncWatcher.events)
    stop = _blocking(AsyncWatcher.stop)


class Filesystem(_Blocking[AsyncFilesystem]):
    def __init__(self, twin: AsyncFilesystem) -> None:
        super().__init__(twin)
        self.signed_url = twin.signed_url

    read = _blocking(AsyncFilesystem.read)
    read_bytes = _blocking(AsyncFilesystem.read_bytes)
    write = _blocking(AsyncFilesystem.write)
    write_files = _blocking(AsyncFilesystem.write_files)
    upload = _blocking(AsyncFilesystem.upload)
    download = _blocking(AsyncFilesystem.download)
    stat = _blocking(AsyncFilesystem.stat)
    exists = _blocking(AsyncFilesystem.exists)
    make_dir = _blocking(AsyncFilesystem.make_dir)
    move = _blocking(AsyncFilesystem.move)
    remove = _blocking(AsyncFilesystem.remove)
    watch = _converted(AsyncFilesystem.watch, Watcher)
    list = _blocking(AsyncFilesystem.list)


class Process(_Blocking[AsyncProcess]):
    """A process in the background. Its callbacks are called on a thread of their own."""

    @property
    def pid(self) -> int:
        return self._twin.pid

    @property
    def stdout(self) -> str:
        return self._twin.stdout

    @property
    def stderr(self) -> str:
        return self._twin.stderr

    wait = _blocking(AsyncProcess.wait)
    is_running = _blocking(AsyncProcess.is_running)
    terminate = _blocking(AsyncProcess.terminate)
    kill = _blocking(AsyncProcess.kill)
    send = _blocking(AsyncProcess.send)
    close_stdin = _blocking(AsyncProcess.close_stdin)
    resize = _blocking(AsyncProcess.resize)


class Commands(_Blocking[AsyncCommands]):
    run = _blocking(AsyncCommands.run)
    start = _converted(AsyncCommands.start, Process)
    start_terminal = _converted(AsyncCommands.start_terminal, Process)
    connect = _converted(AsyncCommands.connect, Process)
    list = _blocking(AsyncCommands.list)


class Desktop(_Blocking[AsyncDesktop]):
    screenshot = _blocking(AsyncDesktop.screenshot)
    act = _blocking(AsyncDesktop.act)
    move = _blocking(AsyncDesktop.move)
    click = _blocking(AsyncDesktop.click)
    drag = _blocking(AsyncDesktop.drag)
    scroll = _blocking(AsyncDesktop.scroll)
    type = _blocking(AsyncDesktop.type)
    press = _blocking(AsyncDesktop.press)
    open = _blocking(AsyncDesktop.open)
    launch = _blocking(AsyncDesktop.launch)
    focus = _blocking(AsyncDesktop.focus)
    windows = _blocking(AsyncDesktop.windows)
    person_has_controls = _blocking(AsyncDesktop.person_has_controls)
    wait_for_controls = _blocking(AsyncDesktop.wait_for_controls)


class Volume(_Blocking[AsyncVolume]):
    def __init__(self, twin: AsyncVolume) -> None:
        super().__init__(twin)
        self.id, self.name, self.size_mb = twin.id, twin.name, twin.size_mb

    def __repr__(self) -> str:
        return f"Volume({self.name!r})"

    read = _blocking(AsyncVolume.read)
    read_bytes = _blocking(AsyncVolume.read_bytes)
    write = _blocking(AsyncVolume.write)
    remove = _blocking(AsyncVolume.remove)
    list = _blocking(AsyncVolume.list)


class Teams(_Blocking[AsyncTeams]):
    create = _blocking(AsyncTeams.create)
    get = _blocking(AsyncTeams.get)
    update = _blocking(AsyncTeams.update)
    delete = _blocking(AsyncTeams.delete)
    list = _blocking(AsyncTeams.list)
    create_key = _blocking(AsyncTeams.create_key)
    list_keys = _blocking(AsyncTeams.list_keys)
    revoke_key = _blocking(AsyncTeams.revoke_key)
    usage = _blocking(AsyncTeams.usage)
    audit = _blocking(AsyncTeams.audit)


class Bridge(_Blocking[AsyncBridge]):
    def __init__(self, **options: Unpack[ConnectionOptions]) -> None:
        super().__init__(AsyncBridge(BlockingIo(), **options))
        self.teams = Teams(self._twin.teams)
        self.close = self._twin.close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    list_sandboxes = _blocking(AsyncBridge.list_sandboxes)
    kill = _blocking(AsyncBridge.kill)
    import_sandbox = _blocking(AsyncBridge.import_sandbox)
    list_snapshots = _blocking(AsyncBridge.list_snapshots)
    delete_snapshot = _blocking(AsyncBridge.delete_snapshot)
    create_volume = _converted(AsyncBridge.create_volume, Volume)
    get_volume = _converted(AsyncBridge.get_volume, Volume)
    list_volumes = _converted(AsyncBridge.list_volumes, lambda twins: list(map(Volume, twins)))
    delete_volume = _blocking(AsyncBridge.delete_volume)
    create_secret = _blocking(AsyncBridge.create_secret)
    update_secret = _blocking(AsyncBridge.update_secret)
    list_secrets = _blocking(AsyncBridge.list_secrets)
    delete_secret = _blocking(AsyncBridge.delete_secret)
    disk_usage = _blocking(AsyncBridge.disk_usage)
    prune = _blocking(AsyncBridge.prune)


class CodeInterpreter(_Blocking[AsyncCodeInterpreter]):
    """A new sandbox. It lasts until it is killed, whatever becomes of this object.

    Leaving a `with` block kills it only if this object made it and the block ended normally.
    An exception parks it, so that `reconnect` finds its files and variables.
    """

    def __init__(self, template: str | None = None, **options: Unpack[SandboxOptions]) -> None:
        session = run_to_end(create_session(BlockingIo(), template, options))
        self._hold(AsyncCodeInterpreter._from_session(session))

    def _hold(self, twin: AsyncCodeInterpreter) -> Self:
        self._twin = twin
        self.id = twin.id
        self.traffic_token = twin.traffic_token
        self.not_kept = twin.not_kept
        self.notebook = Notebook(twin.notebook)
        self.filesystem = Filesystem(twin.filesystem)
        self.commands = Commands(twin.commands)
        self.desktop = Desktop(twin.desktop)
        self.get_host = twin.get_host
        self.close = twin.close
        return self

    @classmethod
    def _of(cls, twin: AsyncCodeInterpreter) -> Self:
        return cls.__new__(cls)._hold(twin)

    @classmethod
    def reconnect(cls, sandbox_id: str, **options: Unpack[ConnectionOptions]) -> Self:
        """Finds a sandbox by its id, and wakes it if it sleeps."""
        session = run_to_end(connect_session(BlockingIo(), sandbox_id, options))
        return cls._of(AsyncCodeInterpreter._from_session(session))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        run_to_end(self._twin.__aexit__(kind, error, traceback))

    def __repr__(self) -> str:
        return f"CodeInterpreter({self.id!r})"

    def fork(self, *, timeout: float | None = None, fresh_seeds: bool = False) -> Self:
        """A new sandbox with a copy of this one's files and Python variables."""
        return self._of(run_to_end(self._twin.fork(timeout=timeout, fresh_seeds=fresh_seeds)))

    def fork_many(
        self, count: int, *, timeout: float | None = None, fresh_seeds: bool = False
    ) -> list[Self]:
        """That many copies of one moment. If any cannot be made, none is kept."""
        copying = self._twin.fork_many(count, timeout=timeout, fresh_seeds=fresh_seeds)
        return list(map(self._of, run_to_end(copying)))

    get_info = _blocking(AsyncCodeInterpreter.get_info)
    is_running = _blocking(AsyncCodeInterpreter.is_running)
    get_metrics = _blocking(AsyncCodeInterpreter.get_metrics)
    set_network = _blocking(AsyncCodeInterpreter.set_network)
    get_refusals = _blocking(AsyncCodeInterpreter.get_refusals)
    set_timeout = _blocking(AsyncCodeInterpreter.set_timeout)
    pause = _blocking(AsyncCodeInterpreter.pause)
    hibernate = _blocking(AsyncCodeInterpreter.hibernate)
    park = _blocking(AsyncCodeInterpreter.park)
    resume = _blocking(AsyncCodeInterpreter.resume)
    export = _blocking(AsyncCodeInterpreter.export)
    snapshot = _blocking(AsyncCodeInterpreter.snapshot)
    kill = _blocking(AsyncCodeInterpreter.kill)
