// Shows one piece of a sandbox's HTML, in a frame that has no origin, and reports its height.

addEventListener("message", (event) => {
  if (event.source !== parent) return;
  const root = document.documentElement;
  new ResizeObserver(() => {
    const scrollbar = innerHeight - root.clientHeight;
    parent.postMessage(root.getBoundingClientRect().height + scrollbar, event.origin);
  }).observe(root);
  // The frame's policy forbids every script and handler that this may contain.
  document.body.innerHTML = event.data;
});

// A link could only lead the frame to an error page.
addEventListener("click", (event) => event.target.closest("a") && event.preventDefault());
