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

// The node_modules folder that has the package, or undefined.
function findPackage(name) {
  const folders = localRequire().resolve.paths(name) ?? [];
  return folders.find((folder) => fs.existsSync(path.join(folder, packageOf(name))));
}

const isPackage = (name) => !name.includes(":") && !Module.isBuiltin(name) && packageOf(name);

async function importModule(name, options) {
  const isTemplates = isPackage(`${name}`) && findPackage(`${name}`) === PACKAGES;
  return importerFor(isTemplates ? path.dirname(PACKAGES) : process.cwd())(name, options);
}

function requireModule(name) {
  // Node remembers that a package.json was missing, and would ignore it once it is installed.
  if (isPackage(name) && !findPackage(name)) {
    throw Object.assign(new Error(`Cannot find module '${name}'`), { code: "MODULE_NOT_FOUND" });
  }
  return localRequire()(name);
}

requireModule.resolve = (name, options) => localRequire().resolve(name, options);
requireModule.cache = require.cache;

module.exports = { importModule, requireModule };
