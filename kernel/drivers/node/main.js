// Runs JavaScript or TypeScript cells: main.js LANGUAGE.
"use strict";

const { Buffer } = require("node:buffer");
const process = require("node:process");
const { inspect } = require("node:util");
const vm = require("node:vm");
const channel = require("./channel.js");

channel.replaceStandardStreams();

const { bundleOf, describeError } = require("./describe.js");
const editing = require("./editing.js");
const { input, prompt } = require("./input.js");
const interrupts = require("./interrupts.js");
const { importModule, requireModule } = require("./modules.js");
const { rewrite } = require("./rewrite.js");
const language = require(`./${process.argv.pop()}.js`);

let current = null;

function setVariables(variables) {
  const before = new Map();
  for (const [name, value] of variables) {
    before.set(name, process.env[name]);
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
  return before;
}

function finish(cell, ...event) {
  if (!interrupts.endCell(cell.number)) return;
  current = null;
  setVariables(cell.variablesBefore);
  channel.send(...event);
}

// What the rewritten cell calls.
function helpersFor(cell) {
  return {
    // An interrupted cell must not go on when what it awaited arrives.
    async unlessInterrupted(awaited) {
      try {
        return await awaited;
      } finally {
        if (current !== cell) await new Promise(() => {});
      }
    },
    async importNames(name, attributes, exports) {
      const options = Object.keys(attributes).length > 0 ? { with: attributes } : undefined;
      const module = await this.unlessInterrupted(importModule(name, options));
      const missing = exports.find((wanted) => wanted !== null && !(wanted in module));
      if (missing && language.checksImports) {
        throw new SyntaxError(`The module '${name}' has no export named '${missing}'`);
      }
      return exports.map((wanted) => (wanted === null ? module : module[wanted]));
    },
  };
}

function declareGlobal(name) {
  // Some of Node's globals, such as `crypto`, have only a getter.
  if (Object.getOwnPropertyDescriptor(globalThis, name)?.configurable === false) return;
  const value = globalThis[name];
  Object.defineProperty(globalThis, name, {
    value,
    writable: true,
    enumerable: true,
    configurable: true,
  });
}

async function evaluate(cell) {
  const filename = `cell-${cell.number}.${language.extension}`;
  const { names, functions, body } = rewrite(language.compile(cell.code, filename));
  const options = { filename, displayErrors: false };
  const run = vm.runInThisContext(body, options);
  names.forEach(declareGlobal);
  if (functions) vm.runInThisContext(functions, options);
  const value = await run(helpersFor(cell));
  if (value !== undefined && current === cell)
    channel.send("result", JSON.stringify(bundleOf(value)));
}

function endingFor(thrown) {
  try {
    // execSync throws when the interrupt ends the process that it waits for.
    if (thrown?.signal === "SIGINT") return ["interrupted"];
    return ["error", ...describeError(thrown, language.sourceLine)];
  } catch {
    // Its properties may be getters of the cell's, and the cell must end all the same.
    return ["error", "Error", "<an error whose description fails>", ""];
  }
}

function runCell(cell) {
  current = cell;
  cell.variablesBefore = setVariables(cell.variables);
  interrupts.beginCell(cell.number);
  channel.send("running");
  evaluate(cell).then(
    () => finish(cell, "done"),
    (thrown) => finish(cell, ...endingFor(thrown)),
  );
}

// display(value), or display(data, mimeType) with a string, bytes or JSON.
function display(data, mimeType) {
  const encoded = data instanceof Uint8Array ? Buffer.from(data).toString("base64") : data;
  channel.sendAndWait(
    "display",
    JSON.stringify(mimeType ? { [mimeType]: encoded } : bundleOf(data)),
  );
}

function reportUncaught(thrown) {
  process.stderr.write(`Uncaught ${inspect(thrown)}\n`);
}

Object.assign(globalThis, { display, input, prompt });
Object.assign(globalThis, { require: requireModule, __cellImport: importModule });
process.on("uncaughtException", reportUncaught);
process.on("unhandledRejection", reportUncaught);
interrupts.watch((number) => current?.number === number && finish(current, "interrupted"));
channel.onRequest(runCell, (question, code) => editing.answer(question, code, language));
