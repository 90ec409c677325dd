"""What is particular to R, Ruby and C++ cells."""

import base64

import pytest

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def box(bridge):
    with bridge.create(templateID="polyglot", allow_internet_access=False) as sandbox:
        yield sandbox


def test_polyglot_has_all_of_data_analysis(box):
    assert box.value("int(pandas.Series([1, 2]).sum())", "import pandas") == 3
    assert box.run("const n: number = 2; n", language="ts").text == "2"


def test_r_draws_plots(box):
    (plot,) = box.run("plot(1:10)", language="r").results
    assert base64.b64decode(plot["png"]).startswith(b"\x89PNG")


def test_r_has_dplyr_data_table_and_ggplot2(box):
    code = """
        sums <- data.table::data.table(shop = c("a", "a", "b"), sold = 1:3) |>
            dplyr::group_by(shop) |> dplyr::summarise(sold = sum(sold))
        cat(sums$sold)
        ggplot2::ggplot(sums, ggplot2::aes(shop, sold)) + ggplot2::geom_col()
    """
    execution = box.run(code, language="r")
    assert execution.stdout == "3 3"
    assert base64.b64decode(execution.results[0]["png"]).startswith(b"\x89PNG")


def test_python_has_libraries_for_images_text_and_arrays(box):
    setup = """
import bokeh.embed, bokeh.plotting, cv2, nltk, numba, numpy as np, skimage.measure, xarray
dots = cv2.resize(np.array([[1, 0, 1]], "uint8"), (6, 2), interpolation=cv2.INTER_NEAREST)
found = [
    int(skimage.measure.label(dots).max()),
    nltk.PorterStemmer().stem("running"),
    xarray.DataArray(dots, dims=["y", "x"]).sum("x").values.tolist(),
    numba.njit(lambda n: n + 1)(1),
    bokeh.embed.json_item(bokeh.plotting.figure(), "here")["target_id"],
]"""
    assert box.value("found", setup) == [2, "run", [4, 4], 2, "here"]


def test_ruby_keeps_definitions_and_order_and_gives_data(box):
    box.run("def twice(n) = n * 2\nclass Pair < Struct.new(:a); end", language="ruby")
    execution = box.run("puts 1; warn 2; p 3; {n: twice(Pair.new(2).a)}", language="ruby")
    streams = [e["type"] for e in execution.events if e["type"] in ("stdout", "stderr")]
    assert streams == ["stdout", "stderr", "stdout"]
    assert execution.main["json"] == {"n": 4}


def test_a_ruby_traceback_has_only_the_cells_lines(box):
    error = box.execute("def f\n  1 / 0\nend\nf", language="ruby").error
    assert error["name"] == "ZeroDivisionError"
    assert [line.split(":")[1] for line in error["traceback"].splitlines()[1:]] == ["2", "2", "4"]


def test_ruby_survives_exit_bad_syntax_and_fork(box):
    box.run("kept = 1", language="ruby")
    assert box.execute("exit 2", language="ruby").error["value"] == "exit status 2"
    assert box.execute("def (", language="ruby").error["name"] == "SyntaxError"
    unsayable = "class Unsayable < StandardError; def message = @a.b; end; raise Unsayable"
    assert box.execute(unsayable, language="ruby").error["name"] == "Unsayable"
    assert box.run("Process.wait if fork; kept", language="ruby").text == "1"


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("int y = 1; int next() { return y + 1; } next()", "2"),
        ("#include <vector>\nstd::vector<int> v{1, 2};\nv", "{ 1, 2 }"),
        ("struct P { int a; } p{3};\ntemplate <class T>\nT id(T t) { return t; }\nid(p.a)", "3"),
        ("int z = 0;\nif (z) z = 1;\nelse { z = 2; }\ndo { z++; }\nwhile (z < 5);\nz // five", "5"),
        ("auto add = [](int a) { return a + 1'000; };\nadd('}')", "1125"),
        (
            "#if 0\nint w = 1;\n#else\nint w = 2;\n#endif\nw",
            "2",
        ),
        (
            '/* ; { */ std::string(R"(;})") + "2"',
            ";}2",
        ),
        (
            "namespace n { int f(); }\nint f() { return 7; }\nint f() { return 8; }\nf()",
            "8",
        ),
    ],
)
def test_cpp_mixes_declarations_and_statements(box, code, text):
    assert box.run(code, language="cpp").text == text


def test_a_whole_cpp_program_is_run(box):
    for word in ("one", "two"):
        program = f'#include <cstdio>\nint main() {{\n  std::puts("{word}");\n  return 0;\n}}'
        execution = box.run(program, language="cpp")
        assert (execution.stdout, execution.results) == (f"{word}\n", [])
    assert box.run('(void)puts("none")', language="cpp").results == []


def test_cpp_recovers_from_bad_code_and_names_a_crash(box):
    box.run("int kept = 1;", language="cpp")
    undeclared = box.execute("nothing + 1", language="cpp")
    assert (undeclared.error["name"], "undeclared" in undeclared.stderr) == ("CompileError", True)
    for code in ("int open = {", "int a = (1};", "/* never closed", '"never closed'):
        assert box.execute(code, language="cpp").error["name"] == "CompileError"
    assert box.run("kept", language="cpp").text == "1"
    crashed = box.execute("*(volatile int *)8 = 1;", language="cpp").error
    assert (crashed["name"], "SIGSEGV" in crashed["value"]) == ("KernelDied", True)
