"""Finds the bridge and its key: from arguments, the environment, or the state folder."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from ._proxy import Proxy, find_proxy
from .errors import AuthenticationError, BridgeUnavailableError, InvalidRequestError

_THIS_MACHINE = ("127.0.0.1", "::1", "localhost")
_USUAL_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Address:
    url: str
    host: str
    port: int
    uses_tls: bool
    authority: str
    path_prefix: str
    proxy: Proxy | None
    key: str = field(repr=False)


def state_dir() -> Path:
    if chosen := os.environ.get("CELLBRIDGE_STATE_DIR"):
        return Path(chosen)
    if os.name == "posix" and os.geteuid() == 0:
        return Path("/var/lib/cellbridge")
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "cellbridge")


def _stored(name: str) -> str | None:
    try:
        return (state_dir() / name).read_text().strip()
    except OSError:
        return None


def find_address(url: str | None, key: str | None) -> Address:
    chosen_url = url or os.environ.get("CELLBRIDGE_URL")
    url = chosen_url or _stored("url")
    if not url:
        raise BridgeUnavailableError(
            f"no bridge is running on {state_dir()}; start one with `cellbridge serve`, "
            "or set CELLBRIDGE_URL and CELLBRIDGE_API_KEY"
        )
    url = url.strip().rstrip("/")
    malformed = InvalidRequestError(f"{url!r} is not an address like http://127.0.0.1:49980")
    try:
        parts = urlsplit(url)
        port = parts.port or _USUAL_PORTS[parts.scheme]
    except (ValueError, KeyError):
        raise malformed from None
    if parts.scheme not in _USUAL_PORTS or not parts.hostname:
        raise malformed

    key = key or os.environ.get("CELLBRIDGE_API_KEY")
    # The key of this machine's bridge is never sent to another machine.
    if not key and (not chosen_url or parts.hostname in _THIS_MACHINE):
        key = _stored("api-key")
    if not key:
        raise AuthenticationError(f"no API key for {url}; pass api_key or set CELLBRIDGE_API_KEY")

    uses_tls = parts.scheme == "https"
    # The state folder names a bridge on this machine, whatever address it listens at.
    proxy = find_proxy(parts) if chosen_url else None
    return Address(
        url, parts.hostname, port, uses_tls, parts.netloc, parts.path, proxy, key.strip()
    )
