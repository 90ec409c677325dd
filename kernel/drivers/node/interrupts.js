// Interrupts cells. JavaScript sees a signal only between callbacks, so a worker thread listens, and
// has the inspector stop the main thread if that does not end the cell when asked.
//
// The threads share one word: the number of the running cell, IDLE, or STOPPING. While it is
// STOPPING the cell cannot end, so the stop never hits the next cell.
"use strict";

const { Worker, isMainThread, parentPort, workerData } = require("node:worker_threads");

const INTERRUPTS_FD = 5;
const PATIENCE_MS = 100;
const NUDGE_MS = 10;
const IDLE = 0;
const STOPPING = -1;

const running = isMainThread ? new Int32Array(new SharedArrayBuffer(4)) : workerData;

// Calls onInterrupt with the number of the cell that is meant, maybe more than once.
function watch(onInterrupt) {
  const worker = new Worker(__filename, { workerData: running, stdout: true, stderr: true });
  worker.on("message", onInterrupt);
  process.on("SIGINT", () => {});
}

function beginCell(number) {
  Atomics.store(running, 0, number);
}

// False if that cell is not running, or is being stopped; onInterrupt then follows.
function endCell(number) {
  const ended = Atomics.compareExchange(running, 0, number, IDLE) === number;
  Atomics.notify(running, 0);
  return ended;
}

function stopMainThread(number) {
  const { Session } = require("node:inspector");
  const session = new Session();
  session.connectToMainThread();
  // The stop is over only once it has hit something, so an idle thread is given something to run.
  const nudges = setInterval(() => parentPort.postMessage(number), NUDGE_MS);
  session.post("Runtime.terminateExecution", () => {
    clearInterval(nudges);
    session.disconnect();
    beginCell(number);
    interrupt(number);
  });
}

function interrupt(number) {
  parentPort.postMessage(number);
  Atomics.wait(running, 0, number, PATIENCE_MS);
  if (Atomics.compareExchange(running, 0, number, STOPPING) === number) stopMainThread(number);
}

if (!isMainThread) {
  require("./channel.js").readFields(INTERRUPTS_FD, (number) => interrupt(Number(number)));
}

module.exports = { beginCell, endCell, watch };
