// Keeps a view current, and warns when it is not.

const REQUEST_TIMEOUT_MS = 30_000;
const HEARTBEAT_MS = 1500;
const HEARTBEAT_TIMEOUT_MS = 4000;
/** A sandbox that has just been paused or killed fails requests until the page has heard of it. */
const FAILURE_PATIENCE_MS = 3500;
const NO_ANSWER = "The bridge is not answering, so this page may be out of date. Reconnecting…";

/** `{message, since}` for each poll whose last run failed. */
const problems = new Map();
let isOffline = false;

function showProblems() {
  const problem = [...problems.values()].find(
    ({ since }) => Date.now() - since > FAILURE_PATIENCE_MS,
  );
  const text = isOffline
    ? NO_ANSWER
    : problem && `This page may be out of date: ${problem.message}`;
  const warning = document.getElementById("warning");
  if (warning.textContent !== (text ?? "")) warning.textContent = text ?? "";
  document.body.classList.toggle("offline", isOffline);
}

/**
 * Runs `refresh` now, and `intervalMs` after each run while the tab is visible, until `signal`
 * aborts. Each run gets a signal for its requests. Runs never overlap. Returns a function that asks
 * for another run at once, and resolves when that is over.
 */
export function poll(refresh, intervalMs, signal) {
  let waiting = [];
  let wake = () => {};

  async function attempt() {
    try {
      await refresh(AbortSignal.any([signal, AbortSignal.timeout(REQUEST_TIMEOUT_MS)]));
      problems.delete(attempt);
    } catch (error) {
      const since = problems.get(attempt)?.since ?? Date.now();
      if (!signal.aborted) problems.set(attempt, { message: error.message, since });
    }
    showProblems();
  }

  async function loop() {
    while (!signal.aborted || waiting.length) {
      const served = waiting;
      waiting = [];
      if (!document.hidden && !signal.aborted) await attempt();
      for (const resolve of served) resolve();
      if (waiting.length || signal.aborted) continue;
      await new Promise((resolve) => {
        wake = resolve;
        setTimeout(
          resolve,
          problems.has(attempt) ? Math.min(intervalMs, HEARTBEAT_MS) : intervalMs,
        );
      });
    }
  }

  async function refreshNow() {
    if (signal.aborted) return;
    wake();
    await new Promise((resolve) => waiting.push(resolve));
  }

  signal.addEventListener("abort", () => {
    problems.delete(attempt);
    showProblems();
    wake();
  });
  document.addEventListener("visibilitychange", refreshNow, { signal });
  addEventListener("reconnected", refreshNow, { signal });
  // The view that `refresh` fills may still be being built.
  queueMicrotask(loop);
  return refreshNow;
}

/** A frozen bridge fails no request, so one that is always quick is given little time. */
export function watchBridge(signal) {
  async function beat() {
    const options = { signal: AbortSignal.timeout(HEARTBEAT_TIMEOUT_MS), cache: "no-store" };
    const response = await fetch("/health", options).catch(() => null);
    const wasOffline = isOffline;
    isOffline = !response?.ok;
    if (wasOffline && !isOffline) dispatchEvent(new Event("reconnected"));
  }
  poll(beat, HEARTBEAT_MS, signal);
}
