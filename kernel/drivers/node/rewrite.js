// Turns a cell into scripts that give it a notebook's rules: top-level await and import, names that
// outlive the cell and can be declared again, and the last expression as its value.
// Every line keeps its number.
"use strict";

// By path, so that no package of the user's is taken for them.
const PACKAGES = "/opt/node/lib/node_modules";
const acorn = require(`${PACKAGES}/acorn`);
const walk = require(`${PACKAGES}/acorn-walk`);

const SYNTAX = {
  ecmaVersion: "latest",
  allowAwaitOutsideFunction: true,
  allowImportExportEverywhere: true,
};

// No cell can hold it.
const FUNCTION_MARK = "\0";

const lineBreaks = (text) => text.replace(/[^\r\n\u2028\u2029]/g, "");

class Edits {
  #edits = [];

  constructor(code) {
    this.code = code;
  }

  replace(start, end, text) {
    this.#edits.push({ start, end, text: text + lineBreaks(this.code.slice(start, end)) });
  }

  insert(position, text) {
    this.replace(position, position, text);
  }

  // Edits at one position apply in the order in which they were made; none may overlap.
  apply() {
    let text = "";
    let position = 0;
    for (const edit of this.#edits.sort((a, b) => a.start - b.start || a.end - b.end)) {
      text += this.code.slice(position, edit.start) + edit.text;
      position = edit.end;
    }
    return text + this.code.slice(position);
  }
}

function parse(code) {
  // As in a browser's console, `{a: 1}` is an object and not a block.
  if (/^\s*\{/.test(code) && /\}\s*$/.test(code)) {
    try {
      return { code: `(${code})`, program: acorn.parse(`(${code})`, SYNTAX) };
    } catch {
      // Then it is a block.
    }
  }
  return { code, program: acorn.parse(code, SYNTAX) };
}

function completeness(code) {
  try {
    parse(code.replace(/^#!/, "//"));
    return "complete";
  } catch (error) {
    const isOpen =
      error.pos >= code.length || /^Unterminated (template|comment)/.test(error.message);
    return isOpen ? "incomplete" : "invalid";
  }
}

function namesIn(pattern) {
  switch (pattern?.type) {
    case "Identifier":
      return [pattern.name];
    case "ObjectPattern":
      return pattern.properties.flatMap((property) => namesIn(property.value ?? property));
    case "ArrayPattern":
      return pattern.elements.flatMap(namesIn);
    case "AssignmentPattern":
      return namesIn(pattern.left);
    case "RestElement":
      return namesIn(pattern.argument);
    default:
      return [];
  }
}

// `const a = 1, {b} = c;` becomes `void (a = 1, {b} = c);`.
function declarationToAssignment(node, parent, edits, names) {
  names.push(...node.declarations.flatMap((declarator) => namesIn(declarator.id)));
  const keywordEnd = node.start + node.kind.length;
  if (parent?.left === node) return edits.replace(node.start, keywordEnd, "");
  edits.replace(node.start, keywordEnd, "void (");
  for (const declarator of node.declarations) {
    if (!declarator.init && node.kind !== "var") edits.insert(declarator.end, " = undefined");
  }
  const last = node.declarations.at(-1);
  edits.insert(last.end, last.end === node.end && parent?.init !== node ? ");" : ")");
}

function importToAssignment(node, edits, names) {
  const attributes = (node.attributes ?? []).map(({ key, value }) => [
    key.name ?? key.value,
    value.value,
  ]);
  const exportOf = ({ type, imported }) =>
    type === "ImportDefaultSpecifier" ? "default" : (imported?.name ?? imported?.value ?? null);
  const locals = node.specifiers.map((specifier) => specifier.local.name);
  const request = [
    node.source.value,
    Object.fromEntries(attributes),
    node.specifiers.map(exportOf),
  ];
  names.push(...locals);
  edits.replace(
    node.start,
    node.end,
    `;[${locals}] = await __cell.importNames(...${JSON.stringify(request)});`,
  );
}

// Removes `export`, which means nothing in a cell, and returns what is left of the statement.
function unwrapExport(node, edits) {
  if (!node.type.startsWith("Export")) return node;
  const inner = node.declaration;
  if (inner && (inner.id || inner.declarations)) {
    edits.replace(node.start, inner.start, ";");
    return inner;
  }
  const keywords = /^export\s+default/.exec(edits.code.slice(node.start, node.end));
  if (keywords) edits.replace(node.start, node.start + keywords[0].length, "void ");
  else edits.replace(node.start, node.end, ";");
  return node;
}

function rewriteExpressions(statement, edits, names) {
  const isTopLevel = (ancestors) =>
    !ancestors.some(({ type }) => /Function|StaticBlock/.test(type));
  // Children are visited before their parents, so that brackets close from the inside out.
  walk.ancestor(statement, {
    ImportExpression(node) {
      edits.replace(node.start, node.start + "import".length, "__cellImport");
    },
    AwaitExpression(node, ancestors) {
      if (!isTopLevel(ancestors)) return;
      edits.replace(node.start, node.start + "await".length, "await __cell.unlessInterrupted(");
      edits.insert(node.end, ")");
    },
    VariableDeclaration(node, ancestors) {
      const parent = ancestors.at(-2);
      const isGlobal = node.kind === "var" || node === statement;
      if (isGlobal && !node.kind.endsWith("using") && isTopLevel(ancestors)) {
        declarationToAssignment(node, parent, edits, names);
      }
    },
  });
}

// Function declarations move to a script of their own, where they are hoisted and global.
function separateFunctions(marked) {
  const parts = marked.split(FUNCTION_MARK);
  const keep = (side) =>
    parts.map((part, i) => (i % 2 === side ? part : `;${lineBreaks(part)}`)).join("");
  return { body: keep(0), functions: parts.length > 1 ? keep(1) : null };
}

// Edits are made from left to right, since one statement may end where the next starts.
function rewriteStatement(statement, isLast, edits, names) {
  const node = unwrapExport(statement, edits);
  if (node.type === "ImportDeclaration") return importToAssignment(node, edits, names);
  let [before, after, end] = ["", "", node.end];
  if (node.type === "ExpressionStatement" && isLast) {
    [before, after] = [";return (", ")"];
    if (edits.code[end - 1] === ";") end -= 1;
  } else if (node.type === "ClassDeclaration") {
    [before, after] = [`${node.id.name} = `, ";"];
  } else if (node.type === "FunctionDeclaration") {
    before = after = FUNCTION_MARK;
  }
  if (node.id) names.push(node.id.name);
  edits.insert(node.start, before);
  rewriteExpressions(node, edits, names);
  edits.insert(end, after);
}

// Returns the global `names` to declare, a script of `functions` or null, and a `body` script whose
// value is an async function of __cell.
function rewrite(source) {
  const { code, program } = parse(source.replace(/^#!/, "//"));
  const edits = new Edits(code);
  const names = [];
  for (const statement of program.body) {
    rewriteStatement(statement, statement === program.body.at(-1), edits, names);
  }
  const { body, functions } = separateFunctions(edits.apply());
  const strict = program.body[0]?.directive === "use strict" ? '"use strict";' : "";
  return {
    names,
    functions: functions && strict + functions,
    body: `(async (__cell) => {${body}\n})`,
  };
}

module.exports = { PACKAGES, completeness, rewrite };
