// The processes in a sandbox.

import { call } from "./api.js";
import { Listing } from "./listing.js";
import { poll } from "./poll.js";

const REFRESH_MS = 2000;

export class ProcessList {
  #listing = new Listing({
    columns: { Name: ({ name }) => name, PID: ({ pid }) => pid, Parent: ({ parent }) => parent },
    identify: ({ pid }) => pid,
    emptyText: "Nothing is running.",
  });
  element = this.#listing.element;

  start({ sandboxID }, shown) {
    const refresh = async (signal) => {
      const { processes } = await call("GET", `/sandboxes/${sandboxID}/processes`, { signal });
      this.#listing.show(processes);
    };
    poll(refresh, REFRESH_MS, shown);
  }
}
