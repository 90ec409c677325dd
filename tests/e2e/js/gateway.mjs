// Drives the gateway with @jupyterlab/services: node gateway.mjs URL TOKEN v1|legacy
import assert from "node:assert/strict";
import { KernelAPI, KernelManager, KernelSpecManager, ServerConnection } from "@jupyterlab/services";
import WebSocket from "ws";

const [baseUrl, token, framing] = process.argv.slice(2);
const protocols = [];

class Socket extends WebSocket {
  constructor(url, offered) {
    super(url, framing === "v1" ? offered : []);
    this.on("open", () => protocols.push(this.protocol));
  }
}

const serverSettings = ServerConnection.makeSettings({
  baseUrl,
  wsUrl: baseUrl.replace("http", "ws"),
  token,
  appendToken: true,
  WebSocket: Socket,
});

async function run(kernel, code, onStdin) {
  const future = kernel.requestExecute({ code, allow_stdin: true });
  const outputs = [];
  future.onIOPub = (message) => outputs.push(message);
  future.onStdin = onStdin;
  const reply = await future.done;
  const result = outputs.find((message) => message.header.msg_type === "execute_result");
  return { ...reply.content, text: result?.content.data["text/plain"] };
}

async function checkBuffersBothWays(kernel) {
  await run(
    kernel,
    `import comm
def mirror(c, opening):
    c.on_msg(lambda m: c.send({}, buffers=[bytes(b)[::-1] for b in m["buffers"]]))
comm.get_comm_manager().register_target("mirror", mirror)`,
  );
  const comm = kernel.createComm("mirror");
  const mirrored = new Promise((resolve) => (comm.onMsg = resolve));
  await comm.open().done;
  // The library asks for a subshell meanwhile, and fails if a restart overtakes the reply.
  await comm.subshellStarted;
  comm.send({}, {}, [new Uint8Array([0, 255, 7]).buffer, new Uint8Array([1, 2]).buffer]);
  const bytes = (view) => [...new Uint8Array(view.buffer, view.byteOffset, view.byteLength)];
  assert.deepEqual((await mirrored).buffers.map(bytes), [
    [7, 255, 0],
    [2, 1],
  ]);
}

const specs = new KernelSpecManager({ serverSettings });
const kernels = new KernelManager({ serverSettings });
await specs.ready;
const kernel = await kernels.startNew({ name: specs.specs.default });
assert.equal((await kernel.info).language_info.name, "python");
assert.equal(protocols[0], framing === "v1" ? "v1.kernel.websocket.jupyter.org" : "");

const answer = (asked) => kernel.sendInputReply({ status: "ok", value: "Zoë" }, asked.header);
assert.equal((await run(kernel, "name = input(); name", answer)).text, "'Zoë'");
assert.equal((await run(kernel, "input()", () => kernel.interrupt())).ename, "KeyboardInterrupt");
await checkBuffersBothWays(kernel);

await kernel.restart();
assert.equal((await run(kernel, "name")).ename, "NameError");

const { id } = kernel;
await kernel.shutdown();
assert.equal(await KernelAPI.getKernelModel(id, serverSettings), undefined);
console.log("done");
process.exit(0);
