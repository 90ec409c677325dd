"""Scripts and notebooks as other systems and other programs save them."""

import json

import pytest

from mcp_clients import Conversation

SCRIPTS = {
    "bash": "# it's a comment\nx=4\necho \\\n  ${x}2\n",
    "javascript": "// it's a comment\nconst x = 4\nconsole.log(`${x}2`)\n",
    "python": "# it's a comment\nx = 4\nprint(f'{x}2')\n",
}
FORMS = [("", "\r"), ("", "\r\n"), ("\ufeff", "\n"), ("\ufeff", "\r\n")]


@pytest.mark.parametrize("language", SCRIPTS)
def test_line_ends_and_a_byte_order_mark_change_nothing(bridge, sandbox, tmp_path, language):
    for mark, line_end in FORMS:
        code = mark + SCRIPTS[language].replace("\n", line_end)
        assert sandbox.run(code, language=language).stdout == "42\n", repr(code)
        (tmp_path / "script").write_bytes(code.encode())
        done = bridge.cli("exec", "-s", sandbox.id, "-l", language, tmp_path / "script", text=False)
        assert done.stdout == b"42\n", repr(code)


def test_a_command_over_mcp_may_have_any_line_ends(bridge, sandbox):
    command = SCRIPTS["bash"].replace("\n", "\r")
    assert Conversation(bridge, sandbox.id).text("run_command", command=command) == "42\n"


def test_a_carriage_return_that_is_data_stays(sandbox):
    for code in ("printf 'a\r\n'", 'echo "a\r"', "cat <<END\na\r\nEND", ": $#; echo 'a\r'"):
        assert sandbox.run(code, language="bash").stdout == "a\r\n", repr(code)


def run_notebook(sandbox, folder, cells, **metadata):
    book = {"nbformat": 4, "nbformat_minor": 4, "metadata": metadata, "cells": cells}
    (folder / "a.ipynb").write_text(json.dumps(book), "utf-8-sig")
    return sandbox.bridge.cli("exec", "-s", sandbox.id, "a.ipynb", cwd=folder, check=False)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ({"cell_type": "sql", "source": "1"}, 'cell_type is "sql"'),
        ({"source": "1"}, "cell_type is missing"),
        ("print(1)", "cell_type is missing"),
        ({"cell_type": "code", "input": "1"}, "source is missing"),
        ({"cell_type": "code", "source": [["1"]]}, "not text"),
    ],
)
def test_a_notebook_with_a_cell_that_cannot_run_is_refused(sandbox, tmp_path, cell, cause):
    done = run_notebook(sandbox, tmp_path, [{"cell_type": "code", "source": "print(1)"}, cell])
    assert (done.returncode, done.stdout) == (1, "")
    assert "cell 2" in done.stderr and cause in done.stderr


def test_a_notebook_may_name_its_language_in_language_info_alone(sandbox, tmp_path):
    cells = [{"cell_type": "code", "source": ["# note\r", "echo 42"]}]
    assert run_notebook(sandbox, tmp_path, cells, language_info={"name": "bash"}).stdout == "42\n"
