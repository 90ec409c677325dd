// What typescript.js does for its language; JavaScript needs none of it.
"use strict";

module.exports = {
  extension: "js",
  checksImports: true,
  compile: (code) => code,
  sourceLine: (_fileName, line) => line,
};
