"""Completion, is_complete and input in the languages that run behind the driver."""

import contextlib

import pytest

from jupyter_clients import V1, Channels
from jupyter_routes import OverWebSocket

NODE = """
const salesTotal = {northEast: {größe: 1}, northWest: [2]}; let calls = 0
const risky = {get value() { calls++; return {inner: 1} }}
function count() { calls++; return salesTotal }
const trap = new Proxy({}, {ownKeys() { calls++; return ['a'] }})
"""
SETUP = {
    "javascript": NODE,
    "typescript": NODE,
    "bash": "set -u; cd $(mktemp -d); HOME=$PWD; mkdir data; touch 'my größe.csv' data/a.txt\n"
    "sales_total=1; sales_report() { :; }",
    "ruby": "sales_total = [1]; @größe = 'a'; $calls = 0; def count = ($calls += 1; [])",
}
CALLS = {"bash": "ls | grep -c ran || :", "ruby": "puts $calls"}

# The cursor is at "‸" or the end. Each case gives all that the code could become.
NODE_COMPLETIONS = {
    "'😀' + salesT‸ + 1": ["'😀' + salesTotal + 1"],
    "salesTotal.no": ["salesTotal.northEast", "salesTotal.northWest"],
    "[...salesTotal?.northEast.grö": ["[...salesTotal?.northEast.größe"],
    "salesTotal.northWest.flatM": ["salesTotal.northWest.flatMap"],
    "x\nprocess.cw": ["x\nprocess.cwd"],
    "instanceo": ["instanceof"],
    "count().sales": [],
    "risky.value.in": [],
    "trap.": [],
    "missing.a.": [],
}
COMPLETIONS = {
    "javascript": NODE_COMPLETIONS,
    "typescript": NODE_COMPLETIONS,
    "bash": {
        "echo 😀 $sales_‸ x": ["echo 😀 $sales_total x"],
        'echo "${sales': ['echo "${sales_total'],
        "true && sales_": ["true && sales_report"],
        "x\nmkfif": ["x\nmkfifo"],
        "cat ": ["cat data/", "cat my\\ größe.csv"],
        "cat my\\ g": ["cat my\\ größe.csv"],
        "cat 'a' 'my g": ["cat 'a' 'my größe.csv"],
        "cat <~/data/": ["cat <~/data/a.txt"],
        "cat '$(touch ran)/": [],
        "\\`touch\\ ran\\`/": [],
        "_cell_": [],
        "true; ": [],
    },
    "ruby": {
        "'😀' + sales_‸ + 1": ["'😀' + sales_total + 1"],
        "sales_total.each_sl": ["sales_total.each_slice"],
        "x\n@grö": ["x\n@größe"],
        "@größe&.start_w": ["@größe&.start_with?"],
        "Float::INF": ["Float::INFINITY"],
        "File::Stat.ances": ["File::Stat.ancestors"],
        "elsi": ["elsif"],
        "count.fir": [],
        "Missing.a": [],
    },
}

NODE_STATES = {
    "complete": ["", "count()", "await count()", "{a: 1, b: 2}", "import fs from 'fs'"],
    "incomplete": ["function f() {", "[1,\n", "1 + // more", "`a\nb", "/* a", "if (a)"],
    "invalid": ["1 +* 2", "a)", "'open"],
}
STATES = {
    "javascript": NODE_STATES,
    "typescript": NODE_STATES | {"complete": ["let a: number = count()", "interface A {}"]},
    "bash": {
        "complete": ["", "touch ran", "echo $(touch ran) \\\\", "cat <<E\na\nE"],
        "incomplete": ["if true; then", "echo 'a", "ls |", "cat <<E\na", "echo \\", "f() {"],
        "invalid": ["fi", "echo ) # unexpected EOF"],
    },
    "ruby": {
        "complete": ["", "count", "if (a = 1) then end"],
        "incomplete": ["def f", "[1,\n", "1 +", "'a", "<<E\na", "[1].each do |n|", "1 \\"],
        "invalid": ["end", "1 ) # meets end of file"],
    },
}

# Asks for a name and a password, prints them, and says so if there is nobody to ask.
NODE_ASKS = """console.log('before')
try { console.log(`${prompt('Name? ')}|${input('Key? ', {password: true})}`) }
catch (error) { console.log(error.name === 'EOFError' ? 'nobody' : error) }"""
ASKS = {
    "javascript": NODE_ASKS,
    "typescript": NODE_ASKS,
    "bash": "echo before; read piped < <(echo a)\n"
    """if IFS= read -rp 'Name? ' line && read -sp 'Key? ' token; then echo "$line|$token"\n"""
    "else echo nobody; fi",
    "ruby": "puts 'before'\n"
    """begin; puts "#{input('Name? ')}|#{input('Key? ', password: true)}"\n"""
    "rescue EOFError; puts 'nobody'; end",
}


@pytest.fixture(
    scope="module",
    params=["javascript", "typescript", "bash", pytest.param("ruby", marks=pytest.mark.full)],
)
def language(request):
    return request.param


@contextlib.contextmanager
def attached(bridge, language):
    env = {"KERNEL_TEMPLATE": "polyglot"} if language == "ruby" else {}
    model = bridge.request("POST", "/api/kernels", {"name": language, "env": env}).expect(201).json
    with Channels(bridge, model["id"], V1) as channels:
        client = OverWebSocket(channels, model)
        client.run(SETUP[language])
        yield client
    bridge.request("DELETE", f"/api/kernels/{model['id']}")


@pytest.fixture(scope="module")
def client(bridge, language):
    with attached(bridge, language) as client:
        yield client


def ask(client, msg_type, **content):
    return client.reply_to(client.send(msg_type, content))["content"]


def completed(client, marked):
    before, _, after = marked.partition("‸")
    code = before + after
    reply = ask(client, "complete_request", code=code, cursor_pos=len(before))
    start, end = reply["cursor_start"], reply["cursor_end"]
    return [code[:start] + match + code[end:] for match in reply["matches"]]


def answer(client, cell, value):
    prompt = client.until(cell, "input_request")["content"]
    client.send("input_reply", {"value": value}, "stdin")
    return prompt


def assert_nothing_ran(client, language):
    assert client.run(CALLS.get(language, "console.log(calls)")).stream() == "0\n"


def test_names_are_completed_and_nothing_is_run(client, language):
    cases = COMPLETIONS[language]
    assert {code: completed(client, code) for code in cases} == cases
    assert_nothing_ran(client, language)


def test_unfinished_code_is_told_from_wrong_code(client, language):
    cases = {code: state for state, codes in STATES[language].items() for code in codes}
    states = {code: ask(client, "is_complete_request", code=code)["status"] for code in cases}
    assert states == cases
    assert_nothing_ran(client, language)


def test_odd_questions_are_answered(client, language):
    for content in ({}, {"code": "a\0b"}, {"code": 1}, {"code": "é", "cursor_pos": -1}):
        assert ask(client, "complete_request", **content)["status"] == "ok"
    assert ask(client, "complete_request", code="qq", cursor_pos=99)["cursor_end"] == 2
    assert ask(client, "is_complete_request", code="a\0")["status"] == "unknown"
    assert_nothing_ran(client, language)


def test_a_cell_asks_its_client_if_it_may(client, language):
    name = " a'\"\\ $(x) #{y} é😀 " + "z" * 300_000
    cell = client.start(ASKS[language])
    assert answer(client, cell, name) == {"prompt": "Name? ", "password": False}
    assert answer(client, cell, "") == {"prompt": "Key? ", "password": True}
    assert client.finish(cell).stream() == f"before\n{name}|\n"
    assert client.run(ASKS[language], allow_stdin=False).stream() == "before\nnobody\n"


def test_an_interrupt_ends_a_prompt_and_the_next_gets_its_own_answer(client, language):
    cell = client.start(ASKS[language])
    client.until(cell, "input_request")
    client.control("interrupt_request")
    stopped = client.finish(cell)
    assert (stopped.content["ename"], stopped.stream()) == ("KeyboardInterrupt", "before\n")
    cell = client.start(ASKS[language])
    answer(client, cell, "a")
    answer(client, cell, "b")
    assert client.finish(cell).stream() == "before\na|b\n"


@pytest.mark.full
def test_ruby_asks_with_gets_until_standard_input_is_replaced(bridge):
    with attached(bridge, "ruby") as client:
        cell = client.start("[gets, STDIN.gets(chomp: true), readline]")
        for line in "abc":
            answer(client, cell, line)
        assert client.finish(cell).text == r'["a\n", "b", "c\n"]'
        assert client.run("[gets]", allow_stdin=False).text == "[nil]"
        reopen = "File.write('f', 'x'); STDIN.reopen('f'); [gets, gets]"
        assert client.run(reopen).text == '["x", nil]'


def test_an_interpreter_that_dies_at_a_prompt_ends_the_cell(bridge):
    with attached(bridge, "bash") as client:
        pid = client.run("echo $$").stream()
        cell = client.start("read line")
        client.until(cell, "input_request")
        bridge.cli("exec", "--sandbox", client.sandbox_id, "-c", f"!kill -9 {pid}")
        assert client.reply_to(cell)["content"]["ename"] == "KernelDied"


@pytest.mark.full
def test_a_busy_interpreter_gives_no_matches_and_its_late_answer_is_dropped(bridge):
    with attached(bridge, "javascript") as client:
        spin = "while (!require('fs').existsSync('go'));"
        cell = client.start(f"void setTimeout(() => {{ console.log('busy'); {spin} }}, 200)")
        client.until(cell, "stream")
        assert completed(client, "salesT") == []
        bridge.cli("exec", "--sandbox", client.sandbox_id, "-c", "!touch go")
        client.run("1")
        assert completed(client, "risk") == ["risky"]
