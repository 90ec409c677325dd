// What typescript.js does for its language; JavaScript needs little of it.
"use strict";

const { completeness } = require("./rewrite.js");

module.exports = {
  extension: "js",
  checksImports: true,
  compile: (code) => code,
  completeness,
  sourceLine: (_fileName, line) => line,
};
