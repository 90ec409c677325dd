"""What is particular to JavaScript and TypeScript cells."""

import pytest


@pytest.fixture(scope="module")
def node(bridge):
    with bridge.create() as sandbox:
        yield sandbox


@pytest.mark.parametrize(
    ("cells", "text"),
    [
        (["const a = 1", "let a = 2", "class a {}", "const a = 3; a"], "3"),
        (["let b = 1", "let b", "typeof b"], "undefined"),
        (["const {c, d: [e, ...f] = [1, 2]} = {c: 0}", "[c, e, f]"], "[ 0, 1, [ 2 ] ]"),
        (["const g = await Promise.resolve(5)", "await g + await g"], "10"),
        (["for (var h = 0, i; h < 3; h++) { var j = h }", "[h, j]"], "[ 3, 2 ]"),
        (["for (var k of [7]);", "k"], "7"),
        (["{ const hidden = 1 }", "typeof hidden"], "undefined"),
        (
            ["one(); function one(){return two()}function two(){return 1}", "two = () => 2; one()"],
            "2",
        ),
        (["class A { static n = 1 }class B extends A {}B.n"], "1"),
        (["const l = 1\n;[l].length // comment"], "1"),
        (["let m = 1\nm++\nm;"], "2"),
        (["{n: 1}"], "{ n: 1 }"),
        (["async function later() { return 'late' }\nlater()"], "late"),
        (["let sum = 0; for await (const n of [1, 2]) sum += n\nsum"], "3"),
        (["import fs from 'fs'", "fs.existsSync('/home/user')"], "true"),
        (
            [
                "import * as os from 'node:os'\nimport {join as glue} from 'path'",
                "glue('a', os.EOL)",
            ],
            "a/\\n",
        ),
        (["(await import('path')).sep"], "/"),
        (["const crypto = require('crypto')", "typeof crypto.createHash"], "function"),
        (["export const o = 1; export function p() { return 2 }\nexport {o as q}", "o + p()"], "3"),
        (["export default {r: 1}", "'use strict'; const s = 4; s"], "4"),
        (["#!/usr/bin/env node\r\nconst t = `a\r\nb`\r\nt.length"], "3"),
    ],
)
def test_cells_follow_a_notebooks_rules(node, cells, text):
    for language in ("js", "ts"):
        if language == "js" or not cells[0].startswith("{n"):
            assert [node.run(cell, language=language) for cell in cells][-1].text == text


def test_typescripts_own_syntax_works_across_cells(node):
    declarations = """
        import {Stats, statSync} from 'fs'
        import type {Server} from 'http'
        enum Colour { Red, Blue }
        namespace Units { export const km = 1000 }
        interface Point { x: number }
        class Box<T> { constructor(public item: T) {} }
    """
    node.run(declarations, language="ts")
    use = "const p: Point = {x: Colour.Blue * Units.km}; new Box(p).item.x + typeof statSync"
    assert node.run(use, language="ts").text == "1000function"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("js", "import os\n  from 'os'\nfunction f() {\n  null.x }\n\nf()"),
        ("ts", "interface A {\n}\nfunction f(): A {\n  return (null as any).x }\n\nf()"),
    ],
)
def test_a_traceback_has_the_cells_lines_and_none_of_ours(node, language, code):
    error = node.execute(code, language=language).error
    heading, *frames = error["traceback"].splitlines()
    assert heading.startswith("TypeError: Cannot read")
    assert [frame.rstrip(")").rsplit(":", 1)[1] for frame in frames] == ["4", "6"]


@pytest.mark.parametrize(
    ("code", "name", "value"),
    [
        ("1 +\n)", "SyntaxError", "(2:0)"),
        ("throw 'text'", "Error", "text"),
        ("await Promise.reject(new URIError('late'))", "URIError", "late"),
        ("import {nothing} from 'fs'", "SyntaxError", "no export named 'nothing'"),
        ("require('not-installed')", "Error", "not-installed"),
        (
            "throw new (class extends Error { get message() { return this.a.b } })()",
            "Error",
            "fails",
        ),
    ],
)
def test_errors_are_named(node, code, name, value):
    error = node.execute(code, language="js").error
    assert (error["name"], value in error["value"]) == (name, True)


def test_plain_data_comes_as_json_too(node):
    assert node.run("[1, 0.1, {a: null}]", language="js").main["json"] == [1, 0.1, {"a": None}]
    assert "json" not in node.run("[NaN, 1n]", language="js").main
    assert node.run("new Array(1e9)", language="js").text == "[ <1000000000 empty items> ]"
    assert "Circular" in node.run("const loop = {}; loop.a = loop.b = loop", language="js").text


def test_output_and_displays_keep_their_order(node):
    code = """
        console.log(1); console.error(2); console.log(3)
        display('<b>4</b>', 'text/html')
        require('child_process').execSync('echo 5', {stdio: 'inherit'})
        console.error(6)
    """
    events = node.run(code, language="js").events
    seen = [(e["type"], e.get("html") or e["text"]) for e in events if {"text", "html"} & e.keys()]
    assert seen == [
        ("stdout", "1\n"),
        ("stderr", "2\n"),
        ("stdout", "3\n"),
        ("result", "<b>4</b>"),
        ("stdout", "5\n"),
        ("stderr", "6\n"),
    ]


def test_all_of_a_long_output_arrives_in_its_own_cell(node):
    execution = node.run("for (let n = 0; n < 30000; n++) console.log(`${n}€`)", language="js")
    assert execution.stdout.split() == [f"{n}€" for n in range(30_000)]


def test_background_work_goes_on_and_may_fail(node):
    start = "const task = new Promise(done => setTimeout(() => { done(8); throw 1 }, 20))"
    node.run(start, language="js")
    assert node.run("await task", language="js").text == "8"


@pytest.mark.parametrize(
    "code",
    [
        "await new Promise(() => {})",
        "await 0; while (true) {}",
        "while (true) await 0",
        "await new Promise(() => setTimeout(() => { while (true) {} }))",
        "require('child_process').execSync('sleep 600')",
        "while (true) { await new Promise(done => setTimeout(done, 1)); kept += 0; turns++ }",
    ],
)
def test_any_wait_or_loop_can_be_interrupted(node, code):
    context = node.new_context(language="js")
    node.run("let kept = 1, turns = 0", context_id=context)
    assert (
        node.execute(code, context_id=context, timeout_ms=200).error["name"] == "DeadlineExceeded"
    )
    check = "const was = turns; await new Promise(done => setTimeout(done, 20)); kept + turns - was"
    assert node.run(check, context_id=context).text == "1"
    node.request("DELETE", f"/contexts/{context}")


def test_an_exit_is_named_and_the_next_cell_runs(node):
    execution = node.execute("console.log('bye'); process.exit(3)", language="js")
    assert (execution.stdout, execution.error["name"]) == ("bye\n", "KernelDied")
    assert "3" in execution.error["value"]
    assert node.run("1", language="js").text == "1"


def test_the_two_streams_keep_their_order(node):
    code = "for (let n = 0; n < 2000; n++) console[n % 2 ? 'error' : 'log'](n)"
    events = node.run(code, language="javascript").events
    text = "".join(event["text"] for event in events if event["type"] in ("stdout", "stderr"))
    assert text.split() == [str(n) for n in range(2000)]
