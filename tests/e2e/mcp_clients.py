"""Ways to call the bridge over MCP: the official Python SDK, and plain HTTP."""

import contextlib
import re
import secrets

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from harness import BINARY

STATELESS = "2026-07-28"


@contextlib.asynccontextmanager
async def connect(bridge, transport, mode, query="", credential=None):
    if transport == "stdio":
        server = StdioServerParameters(command=str(BINARY), args=["mcp"], env=bridge.env)
        async with Client(server, mode=mode) as client:
            yield client
        return
    headers = {"Authorization": f"Bearer {credential or bridge.api_key}"}
    url = f"{bridge.url}/mcp{query}"
    async with (
        httpx2.AsyncClient(headers=headers, timeout=100, trust_env=False) as web,
        Client(streamable_http_client(url, http_client=web), mode=mode) as client,
    ):
        yield client


def without_cell_number(text):
    return re.sub(r"\A\[cell \d+]\n", "", text)


async def text_of(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return without_cell_number(result.content[0].text)


def request(method, version=None, **params):
    if version:
        params["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": version,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


class Conversation:
    """Tool calls over plain HTTP, in the sandbox with that id or name, or one of their own."""

    def __init__(self, bridge, sandbox=None, headers=None):
        self.bridge = bridge
        self.path = f"/mcp?sandbox={sandbox or secrets.token_hex(4)}"
        self.headers = headers

    def ask(self, method, **params):
        reply = self.bridge.request("POST", self.path, request(method, **params), self.headers)
        return reply.expect(200).json

    def call(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)["result"]

    def text(self, tool, fails=False, **arguments):
        result = self.call(tool, **arguments)
        assert result["isError"] == fails, result
        return without_cell_number(result["content"][0]["text"])
