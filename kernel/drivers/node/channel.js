// Our end of drivers/protocol.h, and output streams that keep their order.
"use strict";

const fs = require("node:fs");
const net = require("node:net");
const { Buffer } = require("node:buffer");
const process = require("node:process");
const { Writable } = require("node:stream");

const CELLS_FD = 3;
const EVENTS_FD = 4;
const LINES_FD = 6;
const PAUSE = new Int32Array(new SharedArrayBuffer(4));

function writeAll(fd, bytes) {
  for (let written = 0; written < bytes.length; ) {
    try {
      written += fs.writeSync(fd, bytes, written);
    } catch (error) {
      // A child process that shares the pipe may have made it non-blocking.
      if (error.code !== "EAGAIN") throw error;
      Atomics.wait(PAUSE, 0, 0, 1);
    }
  }
}

function send(...fields) {
  const text = fields.map((field) => `${field.replaceAll("\0", "\uFFFD")}\0`).join("");
  writeAll(EVENTS_FD, Buffer.from(text));
}

function sendAndWait(...fields) {
  send(...fields);
  fs.readSync(EVENTS_FD, Buffer.alloc(1));
}

let promptCount = 0;

// Returns null if there is nobody to ask.
function askForLine(prompt, isPassword) {
  const token = `#${++promptCount}#`;
  send("input", token, isPassword ? "password" : "plain", prompt);
  let [received, answer] = [Buffer.alloc(0), undefined];
  while (!answer) {
    const piece = Buffer.alloc(65536);
    const length = fs.readSync(LINES_FD, piece);
    if (length === 0) return null;
    received = Buffer.concat([received, piece.subarray(0, length)]);
    const fields = received.at(-1) === 0 ? received.toString().split("\0") : [];
    answer = fields.find((field) => field.startsWith(token))?.slice(token.length);
  }
  // The cell must not go on. interrupts.js is about to stop this thread.
  if (answer === "!") Atomics.wait(PAUSE, 0, 0);
  return answer.startsWith("=") ? answer.slice(1) : null;
}

// Calls onField with each NUL-ended field that arrives on fd.
function readFields(fd, onField) {
  let pieces = [];
  const callback = (length, buffer) => {
    let rest = buffer.subarray(0, length);
    for (let end = rest.indexOf(0); end >= 0; end = rest.indexOf(0)) {
      const field = Buffer.concat([...pieces, rest.subarray(0, end)]).toString();
      pieces = [];
      rest = rest.subarray(end + 1);
      onField(field);
    }
    if (rest.length > 0) pieces.push(Buffer.from(rest));
  };
  return new net.Socket({ fd, onread: { buffer: Buffer.alloc(65536), callback } });
}

function onRequest(run, answer) {
  let fields = [];
  const socket = readFields(CELLS_FD, (field) => {
    fields.push(field);
    if (fields.length !== 3 + 2 * Number(fields[1])) return;
    const [number, , ...rest] = fields;
    fields = [];
    const code = rest.pop();
    if (number === "attended") return;
    if (Number.isNaN(Number(number))) return send("answer", answer(number, code));
    const variables = new Map();
    for (let i = 0; i < rest.length; i += 2) variables.set(rest[i], rest[i + 1]);
    run({ number: Number(number), variables, code });
  });
  socket.on("close", () => process.exit(0));
}

// Node's own streams queue what a pipe cannot take, which would then arrive after the cell's end.
function replaceStandardStreams() {
  let lastFd = 1;
  for (const [name, fd] of [
    ["stdout", 1],
    ["stderr", 2],
  ]) {
    const stream = new Writable();
    stream.fd = fd;
    // Not _write: an interrupt may stop this at any point, and must leave no state behind.
    stream.write = (chunk, encoding, callback = encoding) => {
      if (fd !== lastFd) sendAndWait("flush");
      lastFd = fd;
      const isText = typeof chunk === "string";
      writeAll(
        fd,
        isText ? Buffer.from(chunk, typeof encoding === "string" ? encoding : "utf8") : chunk,
      );
      if (typeof callback === "function") process.nextTick(callback);
      return true;
    };
    Object.defineProperty(process, name, { value: stream, configurable: true, writable: true });
  }
}

module.exports = { askForLine, onRequest, readFields, replaceStandardStreams, send, sendAndWait };
