// Keeps a view current.

/**
 * Runs `refresh` now, and `intervalMs` after each run while the tab is visible, until `signal`
 * aborts. Returns a function that asks for a run at once. Runs never overlap.
 */
export function poll(refresh, intervalMs, signal) {
  let due = false;
  let wake = () => {};

  async function loop() {
    while (!signal.aborted) {
      due = false;
      if (!document.hidden) await attempt(refresh, signal);
      if (due) continue;
      await new Promise((resolve) => {
        wake = resolve;
        setTimeout(resolve, intervalMs);
      });
    }
  }

  function refreshNow() {
    due = true;
    wake();
  }

  document.addEventListener("visibilitychange", refreshNow, { signal });
  // The view that `refresh` fills may still be being built.
  queueMicrotask(loop);
  return refreshNow;
}

async function attempt(refresh, signal) {
  const offline = document.getElementById("offline");
  try {
    await refresh();
    offline.hidden = true;
  } catch (error) {
    if (signal.aborted) return;
    offline.title = error.message;
    offline.hidden = false;
  }
}
