"""run_code and contexts, through E2B's Python SDK."""

import base64
import json

import pytest
from e2b import NotFoundException, TimeoutException
from e2b_code_interpreter import Context
from e2b_code_interpreter.charts import BarChart


def test_state_output_and_callbacks(box):
    assert box.run_code("x = 20").execution_count == 1
    heard = []
    execution = box.run_code(
        "import sys\nprint('a')\nprint('b', file=sys.stderr)\nprint('c')\nx + 1",
        on_stdout=heard.append,
        on_stderr=heard.append,
        on_result=heard.append,
    )
    assert (execution.text, execution.execution_count) == ("21", 2)
    assert (execution.logs.stdout, execution.logs.stderr) == (["a\n", "c\n"], ["b\n"])
    assert [str(item) for item in heard] == ["a\n", "b\n", "c\n", "Result(21)"]
    assert isinstance(heard[0].timestamp, int)
    assert box.run_code("!pwd").logs.stdout[0].strip() == "/home/user"
    assert box.run_code("'quoted'").text == "quoted"


def test_an_error_is_data(box):
    error = box.run_code("def f():\n    return 1 / 0\nf()").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "return 1 / 0" in error.traceback


def test_tables_and_charts_parse_and_serialise(box):
    table = box.run_code(
        "import pandas as pd; df = pd.DataFrame({'k': ['u', 'v'], 'n': [4, 9]}); df"
    )
    assert table.results[0].data == {"k": ["u", "v"], "n": [4, 9]}
    assert "<table" in json.loads(table.to_json())["results"][0]["html"]
    chart = box.run_code("import matplotlib.pyplot as plt; plt.bar(df.k, df.n); plt.show()")
    (result,) = chart.results
    assert base64.b64decode(result.png).startswith(b"\x89PNG")
    assert isinstance(result.chart, BarChart)
    assert [(bar.label, bar.value) for bar in result.chart.elements] == [("u", 4), ("v", 9)]
    assert json.loads(chart.to_json())["results"][0]["chart"]["type"] == "bar"


def test_variables_of_a_run_last_for_that_run(create):
    box = create(envs={"STAGE": "sandbox"})
    read = "import os; os.environ['STAGE']"
    assert box.run_code(read, envs={"STAGE": "run"}).text == "run"
    assert box.run_code(read).text == "sandbox"


def test_contexts(box):
    context = box.create_code_context(cwd="/root")
    assert (context.language, context.cwd) == ("python", "/root")
    assert box.run_code("import os; only = os.getcwd(); only", context=context).text == "/root"
    assert box.run_code("only").error.name == "NameError"
    assert box.list_code_contexts()[-1] == context
    box.restart_code_context(context)
    assert box.run_code("only", context=context).error.name == "NameError"
    box.remove_code_context(context)
    assert context not in box.list_code_contexts()
    with pytest.raises(NotFoundException):
        box.run_code("1", context=Context(context.id, "python", "/"))


def test_bash_is_a_language(box):
    assert box.run_code("echo $((6 * 7))", language="bash").logs.stdout == ["42\n"]


def test_a_timeout_interrupts_and_keeps_the_variables(box):
    box.run_code("import time; kept = 5")
    with pytest.raises(TimeoutException):
        box.run_code("time.sleep(100)", timeout=0.5)
    assert box.run_code("kept").text == "5"


def test_killing_the_sandbox_ends_the_run_with_the_cause(box):
    with pytest.raises(TimeoutException, match="killed"):
        box.run_code(
            "print(flush=True); __import__('time').sleep(100)", on_stdout=lambda _: box.kill()
        )
