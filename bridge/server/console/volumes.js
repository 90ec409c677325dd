// The operator's view of volumes.

import { call } from "./api.js";
import { ask, button, confirm, field } from "./controls.js";
import { el, heading } from "./dom.js";
import { mebibytes } from "./format.js";
import { Listing, section } from "./listing.js";
import { poll } from "./poll.js";
import { download } from "./transfers.js";

const REFRESH_MS = 3000;

export function volumesPage(shown) {
  const action = (label, act, style) => button(label, () => act().then(refreshNow), style);
  const volumes = new Listing({
    columns: {
      Volume: ({ name, volumeID }) => [el("strong", {}, name), el("small.muted", {}, volumeID)],
      Team: ({ team }) => team,
      Size: ({ sizeMB }) => mebibytes(sizeMB),
      Actions: (volume) =>
        el(
          "div.bar.actions",
          {},
          action("Export", () =>
            download(`${volume.name}.tar.zst`, `/volumes/${volume.volumeID}/export`),
          ),
          action("Delete", () => deleteVolume(volume), ".danger"),
        ),
    },
    identify: ({ volumeID }) => volumeID,
    emptyText: "No volumes yet. A volume is a folder that sandboxes share.",
  });
  const refresh = async (signal) => volumes.show(await call("GET", "/volumes", { signal }));
  const refreshNow = poll(refresh, REFRESH_MS, shown);
  return section(
    heading("Volumes"),
    [action("New volume", createVolume, ".primary")],
    volumes.element,
  );
}

function createVolume() {
  const act = ({ name, size }) =>
    call("POST", "/volumes", { json: { name, sizeMB: Number(size) || undefined } });
  return ask(
    { title: "New volume", verb: "Create", act },
    field("Name", { name: "name", required: true }),
    field("Size (MiB)", { name: "size", type: "number", min: 1, placeholder: "default" }),
  );
}

function deleteVolume({ volumeID, name, team }) {
  const consequence = `It belongs to ${team}. Its files are deleted, and this cannot be undone.`;
  return confirm("Delete", `volume ${name}`, consequence, () =>
    call("DELETE", `/volumes/${volumeID}`),
  );
}
