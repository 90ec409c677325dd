// Strips a cell's types with the TypeScript compiler. Types are not checked.
"use strict";

const { SourceMap } = require("node:module");
const { PACKAGES } = require("./rewrite.js");
const ts = require(`${PACKAGES}/typescript`);

const MAX_SOURCE_MAPS = 1000;
const UNTERMINATED_STRING = 1002;
const compilerOptions = {
  target: ts.ScriptTarget.ES2022,
  module: ts.ModuleKind.Preserve,
  sourceMap: true,
  // An import that this cell does not use is for the next.
  verbatimModuleSyntax: true,
};

const sourceMaps = new Map();

function compile(code, fileName) {
  const output = ts.transpileModule(code, { compilerOptions, fileName, reportDiagnostics: true });
  const [problem] = output.diagnostics;
  if (problem) {
    const { line, character } = problem.file.getLineAndCharacterOfPosition(problem.start);
    const message = ts.flattenDiagnosticMessageText(problem.messageText, "\n");
    throw new SyntaxError(`${message} (${line + 1}:${character})`);
  }
  sourceMaps.set(fileName, output.sourceMapText);
  if (sourceMaps.size > MAX_SOURCE_MAPS) sourceMaps.delete(sourceMaps.keys().next().value);
  return output.outputText.replace(/\/\/# sourceMappingURL=.*$/, "");
}

function completeness(code) {
  const [problem] = ts.transpileModule(code, {
    compilerOptions,
    reportDiagnostics: true,
  }).diagnostics;
  if (!problem) return "complete";
  const rest = ts.createScanner(compilerOptions.target, true, undefined, code.slice(problem.start));
  const isAtEnd = rest.scan() === ts.SyntaxKind.EndOfFileToken;
  return isAtEnd && problem.code !== UNTERMINATED_STRING ? "incomplete" : "invalid";
}

function sourceLine(fileName, line) {
  if (!sourceMaps.has(fileName)) return line;
  const entry = new SourceMap(JSON.parse(sourceMaps.get(fileName))).findEntry(line - 1, Infinity);
  return (entry.originalLine ?? line - 1) + 1;
}

// A name that a module lacks may be a type.
module.exports = { extension: "ts", checksImports: false, compile, completeness, sourceLine };
