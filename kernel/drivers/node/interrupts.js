// Interrupts cells. JavaScript sees a signal only between callbacks, so a worker thread listens, and
// has the inspector stop the main thread if that does not answer.
"use strict";

const { Worker, isMainThread, parentPort, workerData } = require("node:worker_threads");

const INTERRUPTS_FD = 5;
const PATIENCE_MS = 100;

// Calls onInterrupt with the number of the cell that is meant, once the main thread is free.
function watchInterrupts(onInterrupt) {
  const answers = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(__filename, { workerData: answers, stdout: true, stderr: true });
  worker.on("message", (number) => {
    Atomics.add(answers, 0, 1);
    Atomics.notify(answers, 0);
    onInterrupt(number);
  });
  process.on("SIGINT", () => {});
}

function listen(answers) {
  const { Session } = require("node:inspector");
  require("./channel.js").readFields(INTERRUPTS_FD, (number) => {
    const before = Atomics.load(answers, 0);
    parentPort.postMessage(Number(number));
    if (Atomics.wait(answers, 0, before, PATIENCE_MS) !== "timed-out") return;
    const session = new Session();
    session.connectToMainThread();
    session.post("Runtime.terminateExecution", () => {
      session.disconnect();
      // The first message may be what was stopped.
      parentPort.postMessage(Number(number));
    });
  });
}

if (!isMainThread) listen(workerData);

module.exports = { watchInterrupts };
