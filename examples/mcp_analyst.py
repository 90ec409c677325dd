"""A data analyst: a model answers a question about a file by calling cellbridge's tools over MCP.

    pip install mcp
    python mcp_analyst.py --url http://localhost:11434/v1 --model qwen3-vl \\
        demo/sales.csv "Which region earns most? Write it up as a Word report with a chart."

The model may be any that calls tools, sees images and is served through OpenAI's chat completions
API. A key, if it needs one, is read from MODEL_API_KEY. The file can be up to 5 MB.
"""

import argparse
import asyncio
import base64
import json
import os
import urllib.request
from pathlib import Path
from typing import Any

from mcp import Client, MCPError, StdioServerParameters
from mcp.types import CallToolResult, ImageContent, ResourceLink, TextContent, TextResourceContents

Message = dict[str, Any]

MAX_TURNS = 30
ROLE = (
    "You are a careful data analyst. Look at the data before you draw conclusions, compute every "
    "figure that you state, and check each chart that you draw."
)


def ask_model(options: argparse.Namespace, messages: list[Message], tools: list[Message]) -> Any:
    headers = {"Content-Type": "application/json"}
    if key := os.environ.get("MODEL_API_KEY"):
        headers["Authorization"] = f"Bearer {key}"
    body = json.dumps({"model": options.model, "messages": messages, "tools": tools}).encode()
    request = urllib.request.Request(f"{options.url.rstrip('/')}/chat/completions", body, headers)
    with urllib.request.urlopen(request, timeout=600) as reply:
        return json.load(reply)["choices"][0]["message"]


def text_of(result: CallToolResult) -> str:
    return "".join(item.text for item in result.content if isinstance(item, TextContent))


def images_of(result: CallToolResult) -> list[Message]:
    return [
        {"type": "image_url", "image_url": {"url": f"data:{item.mime_type};base64,{item.data}"}}
        for item in result.content
        if isinstance(item, ImageContent)
    ]


async def save(client: Client, link: ResourceLink, folder: Path) -> None:
    (file,) = (await client.read_resource(link.uri)).contents
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / Path(link.name).name
    if isinstance(file, TextResourceContents):
        target.write_bytes(file.text.encode())
    else:
        target.write_bytes(base64.b64decode(file.blob))
    print(f"Saved {target}")


async def use_tool(client: Client, call: Message, folder: Path) -> tuple[str, list[Message]]:
    """What goes back to the model, which can put its own mistakes right."""
    name = call["function"]["name"]
    print(f"> {name} {call['function']['arguments']}")
    try:
        result = await client.call_tool(name, json.loads(call["function"]["arguments"]))
    except (ValueError, MCPError) as error:
        return f"Error: {error}", []
    for item in result.content:
        if name == "share_file" and isinstance(item, ResourceLink):
            await save(client, item, folder)
    return text_of(result), images_of(result)


async def analyse(client: Client, options: argparse.Namespace) -> str:
    content = base64.b64encode(options.file.read_bytes()).decode()
    upload = {"path": options.file.name, "content": content, "encoding": "base64"}
    if (uploaded := await client.call_tool("write_file", upload)).is_error:
        return text_of(uploaded)
    tools = [
        {
            "type": "function",
            "function": {
                "name": t.name,
                "description": t.description,
                "parameters": t.input_schema,
            },
        }
        for t in (await client.list_tools()).tools
    ]
    messages: list[Message] = [
        {"role": "system", "content": f"{ROLE} {client.instructions}"},
        {"role": "user", "content": f"The data is in {options.file.name}. {options.question}"},
    ]
    for _ in range(MAX_TURNS):
        answer = await asyncio.to_thread(ask_model, options, messages, tools)
        messages.append(answer)
        if not answer.get("tool_calls"):
            return str(answer["content"])
        images = []
        for call in answer["tool_calls"]:
            text, shown = await use_tool(client, call, options.output_dir)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
            images += shown
        # In this API a tool's message holds only text.
        if images:
            messages.append({"role": "user", "content": images})
    return f"The model had no answer after {MAX_TURNS} turns."


async def main() -> None:
    parser = argparse.ArgumentParser(description="Has a model answer a question about a file.")
    parser.add_argument("file", type=Path)
    parser.add_argument("question")
    parser.add_argument("--url", required=True, help="of the model's API, usually ending in /v1")
    parser.add_argument("--model", required=True)
    parser.add_argument("--output-dir", type=Path, default="analysis", help="for what it shares")
    parser.add_argument("--cellbridge", default="cellbridge", help="the program's path")
    options = parser.parse_args()

    env = {name: value for name, value in os.environ.items() if name != "MODEL_API_KEY"}
    server = StdioServerParameters(command=options.cellbridge, args=["mcp"], env=env)
    async with Client(server) as client:
        print(await analyse(client, options))


if __name__ == "__main__":
    asyncio.run(main())
