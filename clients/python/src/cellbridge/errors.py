"""What a call can raise. A cell that fails raises nothing: see `Execution.error`."""


class CellbridgeError(Exception):
    """The base of every error here. `status` is the HTTP status, if the bridge answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class BridgeUnavailableError(CellbridgeError, ConnectionError):
    """No bridge answered, the connection to it broke, or a part of its cluster is away."""


class AuthenticationError(CellbridgeError):
    """The API key is missing or wrong, or the action is not allowed."""


class InvalidRequestError(CellbridgeError, ValueError):
    """An argument is wrong, too large or not supported."""


class NotFoundError(CellbridgeError, LookupError):
    """There is no such sandbox, template, kernel, execution, process or file."""


class ConflictError(CellbridgeError):
    """The thing exists already, or is in the wrong state."""


class PersonHasControlsError(ConflictError):
    """A person has taken over the desktop. `desktop.wait_for_controls()` waits for them."""


class DesktopRestartedError(ConflictError):
    """The input was meant for windows that have ended, so it was not sent. Raised once."""


class CapacityError(CellbridgeError):
    """The host, a queue or the disk is full, or a quota is reached."""


class SandboxNotRunningError(CellbridgeError):
    """The sandbox has been killed, or is asleep and must be resumed."""


class DeadlineError(CellbridgeError, TimeoutError):
    """The time allowed ran out."""


_BY_STATUS: dict[int, type[CellbridgeError]] = {
    400: InvalidRequestError,
    401: AuthenticationError,
    403: AuthenticationError,
    404: NotFoundError,
    409: ConflictError,
    413: InvalidRequestError,
    429: CapacityError,
    501: InvalidRequestError,
    502: SandboxNotRunningError,
    503: BridgeUnavailableError,
    504: DeadlineError,
    507: CapacityError,
}


_BY_CODE: dict[str, type[CellbridgeError]] = {
    "person_has_controls": PersonHasControlsError,
    "desktop_restarted": DesktopRestartedError,
}


def from_status(status: int, message: str, code: str = "") -> CellbridgeError:
    return (_BY_CODE.get(code) or _BY_STATUS.get(status, CellbridgeError))(message, status)
