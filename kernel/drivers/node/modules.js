// `require` and `import` for cells: from the working folder, then from the template's packages.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const process = require("node:process");
const { PACKAGES } = require("./rewrite.js");

const importers = new Map();

// import() resolves from the module that it is written in, so each folder gets one.
function importerFor(folder) {
  if (!importers.has(folder)) {
    const file = path.join(folder, "cell.js");
    const module = new Module(file);
    module._compile("module.exports = (name, options) => import(name, options);", file);
    importers.set(folder, module.exports);
  }
  return importers.get(folder);
}

const packageOf = (name) => /^(@[^/]+\/)?[^./#][^/]*/.exec(name)?.[0];
const localRequire = () => Module.createRequire(path.join(process.cwd(), "cell.js"));

// The node_modules folder that has the package, or null if the name is not a package's. Node must
// not search in vain: it would remember that, and miss the package once it has been installed.
function locate(name, errorCode) {
  if (name.includes(":") || Module.isBuiltin(name) || !packageOf(name)) return null;
  const folders = localRequire().resolve.paths(name);
  const found = folders.find((folder) => fs.existsSync(path.join(folder, packageOf(name))));
  if (found) return found;
  throw Object.assign(new Error(`Cannot find module '${name}'`), { code: errorCode });
}

async function importModule(name, options) {
  const isTemplates = locate(`${name}`, "ERR_MODULE_NOT_FOUND") === PACKAGES;
  return importerFor(isTemplates ? path.dirname(PACKAGES) : process.cwd())(name, options);
}

function requireModule(name) {
  locate(name, "MODULE_NOT_FOUND");
  return localRequire()(name);
}

requireModule.resolve = (name, options) => localRequire().resolve(name, options);
requireModule.cache = require.cache;

module.exports = { importModule, requireModule };
