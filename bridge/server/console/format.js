// Quantities as short text.

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const TIME_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
  ["ms", 1],
];

function rounded(number) {
  return number < 10 ? Number(number.toFixed(1)) : Math.round(number);
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), SIZE_UNITS.length - 1);
  return `${rounded(bytes / 1024 ** power)} ${SIZE_UNITS[power]}`;
}

export function duration(ms) {
  const [unit, length] = TIME_UNITS.find(([, length]) => ms >= length) ?? TIME_UNITS.at(-1);
  return `${rounded(ms / length)} ${unit}`;
}

/** How long ago `time` was, or how far off it is. */
export function distance(time) {
  const seconds = Math.round(Math.abs(Date.now() - new Date(time)) / 1000);
  return duration(Math.max(seconds, 1) * 1000);
}

export function ago(time) {
  return `${distance(time)} ago`;
}

export function mebibytes(count) {
  return size(count * 2 ** 20);
}

export function percent(number) {
  return `${rounded(number)}%`;
}

/** Enough of an id to tell it from others. Ids start with their node's, so this is the end. */
export function shortId(id) {
  return `…${id.slice(-10)}`;
}

/** What a person calls a sandbox. */
export function sandboxName({ sandboxID, metadata }) {
  return metadata?.name || shortId(sandboxID);
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
