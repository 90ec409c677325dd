"""Calls to the inside of one sandbox."""

import base64
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeAlias, TypeVar

from ._api import Api, Json
from ._rendering import Origin
from .errors import NotFoundError

ASLEEP_POLL_S = 0.5

T = TypeVar("T")

Callback: TypeAlias = Callable[[T], Awaitable[object] | object] | None


async def notify(callback: Callback[T], value: T) -> None:
    if callback is not None:
        outcome = callback(value)
        if outcome is not None and inspect.isawaitable(outcome):
            await outcome


class Session:
    def __init__(self, api: Api, sandbox: Json, *, is_ours: bool) -> None:
        self.api = api
        # Whether this client made the sandbox.
        self.is_ours = is_ours
        self.id: str = sandbox["sandboxID"]
        self.domain: str = sandbox["domain"]
        # Whether its processes, and so its cells, outlast hibernation.
        self.keeps_processes: bool = sandbox.get("isolation") == "gvisor"
        self.lost_at_start: list[Json] = sandbox.get("notKept", [])
        self.access_token: str = sandbox["envdAccessToken"]
        self.traffic_token: str = sandbox["trafficAccessToken"]
        self.origin = Origin(
            api.address.url,
            api.address.key,
            self.id,
            sandbox.get("isolation"),
            api.reconnect_timeout,
        )

    async def is_gone(self) -> bool:
        try:
            await self.api.call("GET", f"/sandboxes/{self.id}")
        except NotFoundError:
            return True
        return False

    def headers(
        self, user: str | None = None, content_type: str = "application/json"
    ) -> dict[str, str]:
        headers = {"E2b-Sandbox-Id": self.id, "Content-Type": content_type}
        if user is not None:
            headers["Authorization"] = "Basic " + base64.b64encode(f"{user}:".encode()).decode()
        return headers

    async def call(
        self,
        method: str,
        target: str,
        fields: Mapping[str, object] | None = None,
        *,
        user: str | None = None,
        repeatable: bool = True,
    ) -> Json:
        headers = self.headers(user)
        return await self.api.call(method, target, fields, headers=headers, repeatable=repeatable)
