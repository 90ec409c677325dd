"""The Python kernel outlives what users install, replace and remove."""

import base64
import io
import shutil
import sys

import pytest
from PIL import Image

import harness
from lifetime_helpers import connect, post, upload
from lone_kernel import LoneKernel
from template_store import Store

pytestmark = [pytest.mark.full, pytest.mark.timeout(300)]

DOWNLOADS = harness.BUILD / "other-versions"
# What older IPythons need, and the templates lack.
FOR_IPYTHON = "backcall==0.2.0 decorator==5.2.1 pickleshare==0.7.5"
IPYTHONS = ["8.0.0", "8.12.3", "8.39.0", "9.0.0", "9.5.0", "9.15.0"]
# The first has the oldest of each that has a wheel for Python 3.11.
DATA_LIBRARIES = {
    "2022": "matplotlib==3.6.0 pandas==1.5.1 numpy==1.23.2 pillow==9.2.0 pyarrow==10.0.1"
    " contourpy==1.0.6 pytz==2022.6 matplotlib-inline==0.2.2",
    "2023": "matplotlib==3.7.0 pandas==2.0.0 numpy==1.24.4 pyarrow==14.0.2 contourpy==1.1.1"
    f" pytz==2023.3 ipython==8.12.3 matplotlib-inline==0.1.6 {FOR_IPYTHON}",
}


def wheels(pins):
    found = []
    for pin in pins.split():
        if not any((DOWNLOADS / pin).glob("*.whl")):
            options = ["--no-deps", "--only-binary", ":all:", "--dest", DOWNLOADS / pin]
            harness.run(sys.executable, "-m", "pip", "download", *options, pin)
        found += (DOWNLOADS / pin).glob("*.whl")
    return found


def pip(sandbox, arguments):
    sandbox.run(f"pip {arguments}", language="bash")


def install(sandbox, pins):
    for wheel in wheels(pins):
        upload(sandbox, f"/tmp/wheels/{wheel.name}", wheel.read_bytes()).expect(200)
    pip(sandbox, "install --no-index --no-deps --no-compile /tmp/wheels/*")


class Context:
    """A new kernel in a sandbox."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.id = sandbox.new_context()

    def execute(self, code):
        return self.sandbox.execute(code, context_id=self.id)

    def run(self, code):
        execution = self.sandbox.run(code, context_id=self.id)
        assert execution.stderr == ""
        return execution

    def version_of(self, module):
        return self.run(f"__import__({module!r}).__version__").text


def check_cells(context):
    run, execute = context.run, context.execute
    run("def f():\n    return 1 / 0")
    assert run("6 * 7").text == "42"
    assert run("_ + Out[len(In) - 2]").text == "84"
    assert run("8;  # quiet").results == []
    assert run("[1, 2**70]").main["json"] == [1, 2**70]
    assert run("list(range(2000))").text.count("\n") == 1999
    assert run("import asyncio; await asyncio.sleep(0, 3)").text == "3"
    assert run("word = !echo a\n!echo {word[0]}b").stdout == "ab\n"
    assert run("%%capture kept\nprint(1); 2").events[-1]["type"] == "end_of_execution"
    assert run("[kept.stdout, len(kept.outputs)]").text == "['1\\n', 1]"
    assert "Wall time" in run("%time 1").stdout
    assert run("%%bash\necho hi").stdout == "hi\n"
    assert "Signature: sorted(" in run("sorted?").results[0]["text"]
    assert run("from IPython.display import HTML; display(HTML('<b>'))").results[0]["html"] == "<b>"
    assert run("import inspect; print(inspect.getsource(f))").stdout.startswith("def f():\n")
    assert run("bool(getattr(get_ipython().history_manager, 'outputs', ()))").text == "False"
    assert run("%%writefile job.py\nz = 5").stdout == "Writing job.py\n"
    assert run("%run job.py\nz").text == "5"
    assert run("exit()").results == []
    assert "line 2, in f\n    return 1 / 0" in execute("f()").error["traceback"]
    assert execute("1 +").error["name"] == "SyntaxError"
    assert execute("%no_such_magic").error["name"] == "UsageError"
    assert (
        execute("class A:\n    def __repr__(self): f()\nA()").error["name"] == "ZeroDivisionError"
    )


def check_results(context):
    context.run("import matplotlib.pyplot as plt, numpy as np, pandas as pd")
    days = "pd.date_range('2020-01-01', periods=2, tz='Europe/Oslo')"
    midnights = ["2020-01-01T00:00:00+01:00", "2020-01-02T00:00:00+01:00"]
    table = context.run(f"""pd.DataFrame({{
        'n': [1, 2], 'x': [.5, np.inf], 's': ['a', None], 'on': {days},
        'gap': pd.array([None, 1], 'Int64'), 'kind': pd.Categorical(['u', 'v']),
        'span': pd.to_timedelta([1, 2], 's'), 'arrow': pd.array(['p', None], 'string[pyarrow]'),
    }})""").main
    assert table["data"] == {
        "n": [1, 2],
        "x": [0.5, None],
        "s": ["a", None],
        "on": midnights,
        "gap": [None, 1],
        "kind": ["u", "v"],
        "span": ["P0DT0H0M1S", "P0DT0H0M2S"],
        "arrow": ["p", None],
    }

    def chart(code):
        (result,) = context.run(f"{code};").results
        assert Image.open(io.BytesIO(base64.b64decode(result["png"]))).width > 300
        return result["chart"]

    line = chart("plt.plot([3, 4], label='a'); plt.legend(); plt.suptitle('All')")
    assert (line["title"], line["elements"]) == (
        "All",
        [{"label": "a", "points": [[0, 3], [1, 4]]}],
    )
    series = chart(f"pd.Series([3, 4], {days}).plot()")["elements"][0]
    assert [time for time, _ in series["points"]] == midnights
    hours = "pd.date_range('2020-10-25 01:00', periods=3, freq='60min', tz='Europe/Oslo')"
    points = chart(f"pd.Series([1, 2, 3], {hours}).plot(); plt.show()")["elements"][0]["points"]
    assert [time[11:] for time, _ in points] == [
        "01:00:00+02:00",
        "02:00:00+02:00",
        "02:00:00+01:00",
    ]
    assert [bar["value"] for bar in chart("plt.bar(['u', 'v'], [4, 9])")["elements"]] == [4, 9]
    assert chart("plt.boxplot([1, 2, 6])")["elements"][0]["median"] == 2
    assert [wedge["angle"] for wedge in chart("plt.pie([1, 3])")["elements"]] == [90, 270]
    assert chart("%matplotlib inline\nplt.scatter([1], [2])")["type"] == "scatter"
    assert context.run("from PIL import Image; Image.new('L', (1, 1))").main["png"]


def check_checkpoint(context):
    post(context.sandbox, "hibernate").expect(200, 204)
    connect(context.sandbox)
    context.execute("pass")
    assert context.run("z").text == "5"


@pytest.mark.parametrize("version", IPYTHONS)
def test_any_ipython_from_8_on(sandbox, version):
    install(sandbox, f"ipython=={version} {FOR_IPYTHON}")
    context = Context(sandbox)
    assert context.version_of("IPython") == version
    check_cells(context)
    check_results(context)
    check_checkpoint(context)


@pytest.mark.parametrize("pins", DATA_LIBRARIES.values(), ids=DATA_LIBRARIES)
def test_older_data_libraries(sandbox, pins):
    install(sandbox, pins)
    context = Context(sandbox)
    assert f"matplotlib=={context.version_of('matplotlib')} " in pins
    assert f"pandas=={context.version_of('pandas')} " in pins
    check_results(context)
    first_cell = Context(sandbox).run("import matplotlib.pyplot as plt; plt.plot([1]); plt.show()")
    assert first_cell.results[0]["png"]


@pytest.mark.parametrize(
    ("removed", "pins", "cause"),
    [
        ("orjson", "", "orjson"),
        ("ipython traitlets comm cloudpickle xxhash threadpoolctl pygments", "", "IPython"),
        ("matplotlib-inline", "", "matplotlib_inline"),
        ("", "orjson==3.8.3", "older than 3.9"),
        ("", f"ipython==7.34.0 {FOR_IPYTHON}", "older than 8.0"),
        ("", "traitlets==4.3.3 ipython-genutils==0.2.0 decorator==5.2.1", "Error"),
    ],
    ids=["no orjson", "none", "no inline backend", "old orjson", "old IPython", "old traitlets"],
)
def test_the_spare_packages_stand_in_and_the_first_cell_says_so(sandbox, removed, pins, cause):
    if removed:
        pip(sandbox, f"uninstall --yes {removed}")
    else:
        install(sandbox, pins)
    context = Context(sandbox)
    notice = context.execute("pass").stderr
    assert "uses its own copy" in notice and cause in notice
    check_cells(context)
    check_results(context)
    check_checkpoint(context)


def test_older_small_packages(sandbox):
    install(sandbox, "comm==0.1.2 cloudpickle==2.2.1 xxhash==3.2.0 orjson==3.9.0 traitlets==5.13.0")
    context = Context(sandbox)
    context.execute("pass")
    check_cells(context)
    check_results(context)
    check_checkpoint(context)


def test_cells_and_tables_need_no_pillow(sandbox):
    pip(sandbox, "uninstall --yes pillow")
    context = Context(sandbox)
    assert context.run("import pandas; pandas.Series([1])").main["data"] == {"value": [1]}
    assert "PIL" in context.execute("import matplotlib.pyplot").error["value"]


def test_a_recipe_that_removes_a_package_of_the_kernels():
    with Store() as store:
        store.build(store.recipe("bare", "extends: base\nsetup: pip uninstall --yes orjson"))
        with store.bridge() as bridge:
            context = Context(bridge.create(templateID="bare"))
            assert "uses its own copy" in context.execute("pass").stderr
            check_cells(context)


def test_a_recipe_with_other_versions():
    with Store() as store:
        pins = DATA_LIBRARIES["2023"].replace("8.12.3", "9.15.0")
        listed = ", ".join(pins.split())
        recipe = f"extends: base\npackages: [{listed}]\npreload: [pandas, matplotlib.pyplot]"
        store.build(store.recipe("older", recipe))
        with store.bridge() as bridge:
            context = Context(bridge.create(templateID="older"))
            assert context.version_of("IPython") == "9.15.0"
            assert context.run("'pandas' in __import__('sys').modules").text == "True"
            check_cells(context)
            check_results(context)


def test_a_kernel_built_with_newer_headers_keeps_its_references(tmp_path, monkeypatch):
    python = DOWNLOADS / "python-3.12"
    if not python.exists():
        channel = ["--override-channels", "--channel", "conda-forge"]
        harness.run("micromamba", "create", "--yes", "--prefix", python, *channel, "python=3.12")
    runtime, archive = tmp_path / "lib/cellbridge/runtime", tmp_path / "guest/libcellbridge.a"
    shutil.copytree(harness.RUNTIME / "python", runtime / "python")
    archive.parent.mkdir()
    shutil.copy(harness.BUILD / "guest/libcellbridge.a", archive)
    settings = [f"BUILD={tmp_path}", f"PYTHON_INCLUDE={python}/include/python3.12"]
    module = runtime / "python/cellbridge_kernel/_native.abi3.so"
    harness.run("make", "-C", harness.ROOT, *settings, "--assume-old", archive, module)
    monkeypatch.setattr(harness, "RUNTIME", runtime)
    with LoneKernel(tmp_path) as kernel:
        printed = kernel.run("for _ in range(50_000): print(); print(end='', flush=True)")
        assert printed.stream() == "\n" * 50_000
