"""Finds the proxy that the environment names for a bridge."""

import base64
import contextlib
import ipaddress
import os
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit

from .errors import InvalidRequestError


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    headers: dict[str, str] = field(repr=False)


def _is_within(host: str, ranges: list[str]) -> bool:
    for text in ranges:
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(text.strip(), strict=False):
                return True
    return False


def _parse(url: str) -> Proxy:
    # The URL is not repeated, since it may hold a password.
    unusable = InvalidRequestError(
        "the environment's proxy is not an address like http://HOST:PORT; "
        "to do without it, add the bridge's host to NO_PROXY"
    )
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        port = parts.port or 80
    except ValueError:
        raise unusable from None
    if parts.scheme != "http" or not parts.hostname:
        raise unusable
    headers = {}
    if parts.username:
        login = unquote(f"{parts.username}:{parts.password or ''}")
        headers["Proxy-Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
    return Proxy(parts.hostname, port, headers)


def find_proxy(bridge: SplitResult) -> Proxy | None:
    """A proxy cannot reach this machine's loopback, and must not be shown its bridge's key."""
    host = bridge.hostname or ""
    if f".{host}".endswith(".localhost") or _is_within(
        host, ["127.0.0.0/8", "::1", "0.0.0.0", "::"]
    ):
        return None
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    # It takes as long to import as all of this package.
    import urllib.request

    proxies = urllib.request.getproxies()
    url = proxies.get(bridge.scheme) or proxies.get("all")
    exempt = proxies.get("no", "").split(",")
    if not url or urllib.request.proxy_bypass(bridge.netloc) or _is_within(host, exempt):
        return None
    return _parse(url.strip())
