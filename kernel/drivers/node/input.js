// Asks a Jupyter client for a line. Like a browser's prompt, it stops everything until the answer.
"use strict";

const channel = require("./channel.js");

function input(message = "", { password = false } = {}) {
  const line = channel.askForLine(`${message}`, password);
  if (line !== null) return line;
  throw Object.assign(new Error("this cell has nobody to ask for input"), { name: "EOFError" });
}

function prompt(message = "", fallback = "") {
  const line = channel.askForLine(`${message}`, false);
  return line === "" ? fallback : line;
}

module.exports = { input, prompt };
