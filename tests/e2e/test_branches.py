"""A first cell may get a kernel that has made its imports already, and cannot tell."""

import runpy
from pathlib import Path

import pytest

import harness
from lifetime_helpers import connect, fork, hibernate

pytestmark = pytest.mark.namespaces

SOURCE = harness.ROOT / "kernel/python/cellbridge_kernel/zygote/first_imports.py"
# Their branches load other modules than the import does, so each has a test of its own.
INEXACT = ("plotly.express", "statsmodels.api", "statsmodels.formula.api")
MODULES = [each for each in runpy.run_path(SOURCE)["MODULES"] if each not in INEXACT]
FACTS = Path(__file__).with_name("process_facts.py").read_text()
# The modules that the kernel's branch loaded, from the frame that forked it.
BRANCH = """[
    frame.f_globals['first_imports'].read_key(frame.f_locals['key'].decode())[1]
    for frame, _ in __import__('traceback').walk_stack(__import__('sys')._getframe())
    if frame.f_code.co_name == 'main' and frame.f_locals.get('key')
]"""
# The time of the import, and the name of a semaphore that joblib tried and removed.
NEVER_THE_SAME = {"numpy.f2py.rules.generationtime", "joblib._multiprocessing_helpers.name"}
ORDINARY = "pass\n"
FIRST = "import pandas as pd\nfrom openpyxl import Workbook\n"


def in_branch(bridge, imports, last="openpyxl", **fields):
    """A sandbox whose first cell was `imports`, and ran in a branch that ends with `last`."""

    def attempt():
        sandbox = bridge.create(**fields)
        if [modules[-1] for modules in sandbox.value(BRANCH, imports)] == [last]:
            return sandbox
        sandbox.kill()
        assert "no branch" not in (bridge.state_dir / "keepers.log").read_text()
        return None

    return harness.wait_until(attempt, f"a branch for {last}", timeout=100)


@pytest.fixture(scope="module")
def bridge():
    """Its own, as a bridge has few places for branches. One is ready for FIRST."""
    with harness.Bridge() as own:
        in_branch(own, FIRST).kill()
        yield own


def assert_same_as_ordinary(bridge, imports, last, work="", **fields):
    with in_branch(bridge, imports, last, **fields) as ahead, bridge.create(**fields) as ordinary:
        assert ordinary.value(BRANCH, ORDINARY + imports) == []
        assert ahead.run(work).stdout == ordinary.run(work).stdout
        mine, theirs = (each.value("collect()", FACTS) for each in (ahead, ordinary))
    if last in INEXACT:
        mine["modules"].sort()
        theirs["modules"].sort()
    assert len(mine) > 1000
    names = (mine.keys() | theirs.keys()) - NEVER_THE_SAME
    assert {n: (mine.get(n), theirs.get(n)) for n in names if mine.get(n) != theirs.get(n)} == {}


def test_a_branch_is_like_an_ordinary_import(bridge):
    assert_same_as_ordinary(bridge, FIRST, "openpyxl")


@pytest.mark.full
@pytest.mark.timeout(300)
@pytest.mark.parametrize("modules", [MODULES[start::3] for start in range(3)], ids=list("abc"))
def test_every_listed_module_is_like_an_ordinary_import(start_bridge, modules):
    imports = "".join(f"import {module}\n" for module in modules)
    assert_same_as_ordinary(start_bridge(), imports, modules[-1], cpuCount=1)


@pytest.mark.full
@pytest.mark.parametrize("module", ["statsmodels.api", "statsmodels.formula.api"])
def test_statsmodels_is_like_an_ordinary_import_and_polars_has_its_threads(bridge, module):
    work = (
        "import glob, polars, statsmodels.formula.api as smf\n"
        "table = polars.DataFrame({'x': [1, 2, 3, 3], 'y': [2, 4, 7, 9]})\n"
        "means = table.group_by('x').mean().sort('x')\n"
        "print(smf.ols('y ~ x', means.to_pandas()).fit().params)\n"
        "names = (open(file).read() for file in glob.glob('/proc/self/task/*/comm'))\n"
        "print(any('polars-ooc' in name for name in names))"
    )
    assert_same_as_ordinary(bridge, f"import {module}, openpyxl\n", module, work)


@pytest.mark.full
def test_plotly_is_like_an_ordinary_import_once_it_has_made_a_figure(bridge):
    work = (
        "os.environ['PLOTLY_DIR'] = '/tmp/late'\n"
        "print(px.scatter(pd.DataFrame({'x': [1, 2]}), x='x').to_json())\n"
        "import plotly.files; print(plotly.files.PLOTLY_DIR)"
    )
    imports = "import os, pandas as pd, plotly.express as px\n"
    assert_same_as_ordinary(bridge, imports, "plotly.express", work)


@pytest.mark.full
def test_an_analysis_comes_out_as_in_a_cold_kernel(bridge):
    imports = (
        "import pickle, numpy as np, pandas, matplotlib.pyplot as plt, seaborn as sns\n"
        "from sklearn.ensemble import HistGradientBoostingRegressor as Model\n"
        "from sklearn.model_selection import cross_val_score\n"
    )
    work = (
        "x = np.random.default_rng(0).normal(size=(300, 3)); y = x @ [1, 2, 3]\n"
        "model = pickle.loads(pickle.dumps(Model(max_iter=5).fit(x, y)))\n"
        "print(model.predict(x[:3]), cross_val_score(model, x, y, cv=2, n_jobs=2))\n"
        "sns.histplot(y); plt.show()"
    )
    shared = ("filters", "rcParams", "colormaps", "options", "accessors", "numpy", "pools")
    with (
        in_branch(bridge, imports, "sklearn.model_selection") as ahead,
        bridge.create(envVars={"PYTHONHASHSEED": "1"}) as cold,
    ):
        cold.run(imports)
        mine, theirs = (each.run(work) for each in (ahead, cold))
        assert (mine.stdout, mine.stderr) == (theirs.stdout, theirs.stderr)
        assert mine.results[0]["png"] == theirs.results[0]["png"]
        mine, theirs = (each.value("collect()", FACTS) for each in (ahead, cold))
    assert {name: mine[name] for name in shared} == {name: theirs[name] for name in shared}


@pytest.mark.parametrize(
    "start",
    [
        "import os\nos.environ['OPENPYXL_LXML'] = 'False'\n",
        "import absent\n",
        "from os import absent\n",
        "1 +\n",
        "# import openpyxl\nraise KeyError\n",
    ],
)
def test_only_an_import_that_is_sure_to_come_first_is_made_ahead(bridge, start):
    with bridge.create() as sandbox:
        failed = sandbox.execute(start + FIRST).error is not None
        loaded = sandbox.value(f"[{BRANCH}, 'openpyxl' in sys.modules]", "import sys")
        assert loaded == [[], not failed]


def test_magics_and_comments_do_not_stand_in_the_way(bridge):
    with bridge.create() as sandbox:
        first = sandbox.run(f"# load\n{FIRST}%matplotlib inline\nprint('once')\n{BRANCH}")
        assert (first.stdout, first.stderr, first.text) == ("once\n", "", "[['openpyxl']]")
        assert sandbox.value("[len(In), list(Out)]") == [3, [1]]


def test_a_later_cell_keeps_its_kernel(sandbox):
    sandbox.run("x = 1")
    assert sandbox.value(f"[x, {BRANCH}]", FIRST) == [1, []]


def test_a_variable_that_the_library_reads_takes_effect(bridge):
    variables = {"OPENPYXL_LXML": "False"}
    with bridge.create() as usual, bridge.create(envVars=variables) as given:
        assert usual.value("openpyxl.LXML", "import openpyxl") is True
        assert given.value("openpyxl.LXML", "import openpyxl") is False
    with bridge.create() as sandbox:
        assert sandbox.value("openpyxl.LXML", "import openpyxl", env_vars=variables) is False


@pytest.mark.parametrize(
    "change",
    [
        "echo 'mark = 1' > openpyxl.py",
        "echo 'mark = 1' >> $(echo /opt/venv/lib/*/site-packages)/openpyxl/__init__.py",
    ],
    ids=["shadow", "installed"],
)
def test_the_sandboxs_own_files_win(sandbox, change):
    assert sandbox.shell(change) == (0, "")
    context = sandbox.new_context()
    facts = sandbox.value(f"[openpyxl.mark, {BRANCH}]", "import openpyxl", context_id=context)
    assert facts == [1, []]


def test_a_branchs_kernel_is_guarded_and_has_secrets_of_its_own(bridge):
    guards = (
        "[line for line in open('/proc/self/status')"
        " if line.startswith(('Cap', 'Seccomp', 'NoNewPrivs', 'Uid'))]"
    )
    draws = "[__import__('random').random(), __import__('numpy').random.rand()]"
    with in_branch(bridge, FIRST) as one, in_branch(bridge, FIRST) as two, bridge.create() as usual:
        assert one.value(guards) == usual.value(guards)
        assert not set(one.value(draws)) & set(two.value(draws))


def test_its_variables_outlive_a_fork_a_hibernation_and_a_crash(bridge):
    with in_branch(bridge, FIRST + "book = Workbook(); book.active['A1'] = 7") as sandbox:
        (copy,) = fork(sandbox)
        with copy:
            assert copy.value("book.active['A1'].value") == 7
        hibernate(sandbox)
        connect(sandbox)
        assert sandbox.value("book.active['A1'].value") == 7
    with in_branch(bridge, FIRST) as sandbox:
        assert "SIGSEGV" in sandbox.execute("import os; os.kill(os.getpid(), 11)").error["value"]


@pytest.mark.full
def test_an_ordinary_users_bridge_has_branches(start_bridge):
    in_branch(start_bridge(ordinary_user=True), FIRST).kill()
