// Drives cellbridge with an official TypeScript MCP SDK, and prints what it saw as JSON.
// Usage: mcp_client.mjs handshake|stateless http|stdio BINARY

const [revision, transportName, binary] = process.argv.slice(2);

const sdk =
  revision === "stateless"
    ? {
        ...(await import("@modelcontextprotocol/client")),
        ...(await import("@modelcontextprotocol/client/stdio")),
      }
    : {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/stdio.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      };

const transport =
  transportName === "stdio"
    ? new sdk.StdioClientTransport({ command: binary, args: ["mcp"], env: process.env })
    : new sdk.StreamableHTTPClientTransport(new URL("/mcp", process.env.CELLBRIDGE_URL), {
        requestInit: { headers: { Authorization: `Bearer ${process.env.CELLBRIDGE_API_KEY}` } },
      });

const options = revision === "stateless" ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {};
const client = new sdk.Client({ name: "test", version: "1" }, options);
await client.connect(transport);

let sandbox;
const run = (code) => client.callTool({ name: "exec_cell", arguments: { code, sandbox } });
// With no session, the first result has a handle.
sandbox = (await run("x = 6")).content[0].text.match(/sandbox="(\w+)"/)?.[1];
const seen = {
  version: client.getNegotiatedProtocolVersion?.() ?? null,
  tools: (await client.listTools()).tools.map((tool) => tool.name),
  value: await run("x * 7"),
  failure: await run("print('before'); 1 / 0"),
  chart: await run("import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()"),
};
await client.close();
console.log(JSON.stringify(seen));
