// Describes values and errors for the caller.
"use strict";

const { inspect, types } = require("node:util");

const MAX_JSON_DEPTH = 100;
const IN_FULL = { depth: 8, maxArrayLength: null, maxStringLength: null };

// Whether JSON would hold all of the value, and change nothing.
function isPlainData(value, ancestors = []) {
  if (value === null || typeof value === "string" || typeof value === "boolean") return true;
  if (typeof value !== "object") return Number.isFinite(value);
  const items = Object.values(value);
  // JSON would fill an array's holes, and drop its named properties.
  const isPlain = Array.isArray(value)
    ? items.length === value.length
    : Object.getPrototypeOf(value) === Object.prototype;
  if (!isPlain || ancestors.length >= MAX_JSON_DEPTH || ancestors.includes(value)) return false;
  const path = [...ancestors, value];
  return items.every((item) => isPlainData(item, path));
}

function bundleOf(value) {
  const bundle = { "text/plain": inspect(value, IN_FULL) };
  if (typeof value === "object" && value !== null && isPlainData(value)) {
    bundle["application/json"] = value;
  }
  return bundle;
}

// The name, value and traceback of anything thrown, with none of our frames or Node's.
function describeError(thrown, sourceLine) {
  if (!types.isNativeError(thrown) && !(thrown instanceof Error)) {
    return ["Error", typeof thrown === "string" ? thrown : inspect(thrown), ""];
  }
  const [name, message] = [`${thrown.name}`, `${thrown.message}`];
  const frames = `${thrown.stack}`
    .split("\n")
    .filter(
      (line) => /^\s+at /.test(line) && !/node:|\/opt\/node\/lib\/node_modules\/acorn\//.test(line),
    )
    .filter((line) => !line.includes(__dirname))
    // Columns are those of the rewritten cell, and would mislead.
    .map((line) =>
      line.replace(
        /(cell-\d+\.\w+):(\d+):\d+/,
        (_, file, number) => `${file}:${sourceLine(file, Number(number))}`,
      ),
    );
  return [name, message, [`${name}: ${message}`, ...frames].join("\n")];
}

module.exports = { bundleOf, describeError };
