// Answers an editor's questions about unfinished code. None of the cells' code is run for that.
"use strict";

const { types } = require("node:util");

const NAME = String.raw`[\p{ID_Start}$_][\p{ID_Continue}$]*`;
const WHOLE_NAME = new RegExp(`^${NAME}$`, "u");
// Names with dots between them. The last is the one being typed.
const PATH = new RegExp(
  String.raw`(?<=^|\.\.\.|[^.\p{ID_Continue}$])((?:${NAME}\??\.)*)(${NAME})?$`,
  "u",
);
const NODES_GLOBALS = new Set(Object.getOwnPropertyNames(globalThis));
const MAX_PATH_LENGTH = 1000;
const KEYWORDS = `async await break case catch class const continue default delete else export
  extends false finally for function import instanceof let new null return static super switch this
  throw true try typeof var void while yield`.split(/\s+/);

// A proxy would run code to say what it has.
function* withPrototypes(value) {
  if (value === null || value === undefined) return;
  for (let at = Object(value); at && !types.isProxy(at); at = Object.getPrototypeOf(at)) yield at;
}

function propertyOf(owner, name) {
  // Node loads some of its globals through getters.
  if (owner === globalThis && NODES_GLOBALS.has(name)) return globalThis[name];
  for (const holder of withPrototypes(owner)) {
    const property = Object.getOwnPropertyDescriptor(holder, name);
    if (property) return property.value;
  }
  return undefined;
}

function namesOf(value) {
  // These would list every index.
  const isSequence = (holder) =>
    (Array.isArray(holder) && holder !== Array.prototype) ||
    types.isTypedArray(holder) ||
    (types.isStringObject(holder) && holder !== String.prototype);
  return [...withPrototypes(value)]
    .filter((holder) => !isSequence(holder))
    .flatMap((holder) => Object.getOwnPropertyNames(holder));
}

// Returns the text that is being typed, and then the names that could replace it.
function complete(code) {
  const path = PATH.exec(code.slice(-MAX_PATH_LENGTH));
  if (!path) return [""];
  const [, owners, typed = ""] = path;
  const owner = owners.split(/\??\./).slice(0, -1).reduce(propertyOf, globalThis);
  const names = new Set([...namesOf(owner), ...(owners ? [] : KEYWORDS)]);
  const fits = (name) =>
    name.startsWith(typed) && WHOLE_NAME.test(name) && (typed || !name.startsWith("_"));
  return [typed, ...[...names].filter(fits).sort()];
}

function answer(question, code, language) {
  try {
    return question === "complete" ? complete(code).join("\n") : language.completeness(code);
  } catch {
    // Code may be nested too deeply to parse, and the driver waits for an answer all the same.
    return "";
  }
}

module.exports = { answer };
