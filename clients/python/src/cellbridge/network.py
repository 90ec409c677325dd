"""Where a sandbox may connect to, what it was refused, and the secrets in its requests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NotRequired, TypedDict

from ._api import Json, without_none


class EgressProxy(TypedDict):
    """A SOCKS5 proxy."""

    # HOST:PORT
    address: str
    username: NotRequired[str]
    password: NotRequired[str]


class NetworkOptions(TypedDict):
    allow_internet_access: NotRequired[bool | None]
    # Domains, *.domain, addresses and CIDR ranges. A list with a domain is all that is open.
    allow_out: NotRequired[Sequence[str] | None]
    # Addresses and CIDR ranges.
    deny_out: NotRequired[Sequence[str] | None]
    # By domain, the headers to set in its HTTPS requests. A value may hold a secret's placeholder.
    header_rules: NotRequired[Mapping[str, Mapping[str, str]] | None]
    egress_proxy: NotRequired[EgressProxy | None]


def network_fields(options: NetworkOptions) -> Mapping[str, object]:
    rules = {
        domain: [{"transform": {"headers": dict(headers)}}]
        for domain, headers in (options.get("header_rules") or {}).items()
    }
    return without_none(
        {
            "allowOut": options.get("allow_out"),
            "denyOut": options.get("deny_out"),
            "rules": rules or None,
            "egressProxy": options.get("egress_proxy"),
        }
    )


@dataclass(slots=True)
class Refusal:
    time: datetime
    # "dns", "tcp", "udp" or "icmp"
    protocol: str
    host: str
    port: int
    reason: str

    @classmethod
    def from_row(cls, row: Json) -> "Refusal":
        time = datetime.fromisoformat(row["time"])
        return cls(time, row["protocol"], row["host"], row["port"], row["reason"])


@dataclass(slots=True)
class Secret:
    """Its value cannot be read back."""

    id: str
    name: str
    version: int
    # Stands for the value in `header_rules`.
    placeholder: str

    @classmethod
    def from_row(cls, row: Json) -> "Secret":
        return cls(row["secretID"], row["name"], row["currentVersion"], row["placeholder"])
