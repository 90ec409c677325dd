"""A context is a fork of the zygote, unless a cold kernel would be different."""

import os

import pytest

from harness import Bridge, wait_until

IS_FORK = "'cellbridge_kernel.zygote.freshness' in __import__('sys').modules"
SITE = "site=$(python -c 'import site; print(site.getsitepackages()[0])')"


def test_a_fork_starts_with_nothing_of_the_rehearsal(sandbox):
    assert sandbox.run("%who_ls").text == "[]"
    facts = f"[{IS_FORK}, len(In), list(Out), hasattr(sys, 'last_value'), str(_dh[0]), sys.argv]"
    assert sandbox.value(facts, "import sys") == [True, 3, [1], False, "/home/user", [""]]


def test_a_fork_looks_like_a_cold_kernel(bridge):
    setup = "import os, signal, sys, threading, warnings, pandas, matplotlib.pyplot as plt"
    facts = (
        "[sorted(globals()), sys.path, sys.getrecursionlimit(), os.getcwd(), plt.get_fignums(),"
        " plt.get_backend(), len(os.listdir('/proc/self/fd')), threading.active_count(),"
        " list(signal.pthread_sigmask(0, [])), int(signal.getsignal(signal.SIGPIPE))]"
    )
    with bridge.create() as forked, bridge.create(envVars={"PYTHONHASHSEED": "1"}) as cold:
        assert forked.value(facts, setup) == cold.value(facts, setup)
        assert (forked.value(IS_FORK), cold.value(IS_FORK)) == (True, False)


def test_with_no_zygote_every_kernel_starts_cold():
    with Bridge("--no-zygote") as bridge, bridge.create() as one, bridge.create() as other:
        assert not one.value(IS_FORK)
        assert one.value("hash('seed')") != other.value("hash('seed')")


def test_random_state_and_secrets_differ_between_sandboxes(bridge):
    draws = (
        "[random.random(), numpy.random.rand(), next(tempfile._get_candidate_names()),"
        " multiprocessing.current_process().authkey.hex()]"
    )
    rows = []
    for _ in range(20):
        with bridge.create() as sandbox:
            rows.append(sandbox.value(draws, "import multiprocessing, numpy, random, tempfile"))
    assert [len(set(column)) for column in zip(*rows, strict=True)] == [20] * 4


@pytest.mark.full
@pytest.mark.parametrize("cpu_count", [1, min(2, len(os.sched_getaffinity(0)))])
def test_blas_has_as_many_threads_as_the_sandbox_has_processors(bridge, cpu_count):
    with bridge.create(cpuCount=cpu_count) as sandbox:
        setup = "import numpy, threadpoolctl; numpy.ones((300, 300)) @ numpy.ones((300, 300))"
        pools = sandbox.value("threadpoolctl.threadpool_info()", setup)
        assert {pool["num_threads"] for pool in pools} == {cpu_count}


@pytest.mark.parametrize(
    ("variables", "expression", "value", "forks"),
    [
        ({"API_TOKEN": "t"}, "os.environ['API_TOKEN']", "t", True),
        ({"TMPDIR": "/var/tmp"}, "tempfile.gettempdir()", "/var/tmp", True),
        ({"PYTHONHASHSEED": "0"}, "sys.flags.hash_randomization", 0, False),
        ({"TZ": "XYZ-3"}, "time.tzname[0]", "XYZ", False),
        ({"MPLBACKEND": "svg"}, "__import__('matplotlib').get_backend()", "svg", False),
    ],
)
def test_variables_take_effect(bridge, variables, expression, value, forks):
    with bridge.create(envVars=variables) as sandbox:
        setup = "import os, sys, tempfile, time"
        assert sandbox.value(f"[{expression}, {IS_FORK}]", setup) == [value, forks]


LATE_FACTS = (
    "[[pool['num_threads'] for pool in threadpoolctl.threadpool_info()], plt.get_backend(),"
    " plt.isinteractive(), pyarrow.cpu_count()]"
)
SETTING = "import os; os.environ.update(OMP_NUM_THREADS='1', MPLBACKEND='svg')"
IMPORTING = "import pandas, pyarrow, threadpoolctl; from matplotlib import pyplot as plt"


@pytest.mark.parametrize("cells", [(SETTING, IMPORTING), (IMPORTING, SETTING)], ids=["set", "late"])
def test_a_variable_that_a_cell_sets_works_as_in_a_cold_kernel(bridge, cells):
    with bridge.create() as forked, bridge.create(envVars={"PYTHONHASHSEED": "1"}) as cold:
        outcomes = []
        for sandbox in (forked, cold):
            assert [sandbox.run(code).stderr for code in cells] == ["", ""]
            drawn = sandbox.run("import numpy, matplotlib; plt.plot([1, 2]);")
            outcomes.append([sandbox.value(LATE_FACTS), len(drawn.results)])
        assert outcomes[0] == outcomes[1]
        assert (outcomes[0][0][:2] == [[1], "svg"]) == (cells[0] == SETTING)
        assert forked.value(IS_FORK)


def test_a_cell_is_told_of_a_variable_that_came_too_late_for_a_preload(sandbox):
    first = sandbox.run("import os; os.environ['NPY_DISABLE_CPU_FEATURES'] = 'AVX2'; import pandas")
    assert "numpy was preloaded, so it has not seen NPY_DISABLE_CPU_FEATURES" in first.stderr
    assert sandbox.run("import numpy").stderr == ""


@pytest.mark.parametrize(
    ("change", "expression", "forks"),
    [
        ("echo 'mark = 1' > $site/other.py", "__import__('other').mark", True),
        ("mkdir data; echo 'mark = 1' > own.py", "__import__('own').mark", True),
        (
            "echo 'mark = 1' >> $site/pandas/core/frame.py",
            "__import__('pandas').core.frame.mark",
            False,
        ),
        ("echo 'mark = 1' > dateutil.py", "__import__('dateutil').mark", False),
        ("echo 'import sys; sys.mark = 1' > $site/hook.pth", "__import__('sys').mark", False),
        (
            "echo 'font.size: 1' > matplotlibrc",
            "__import__('matplotlib').rcParams['font.size']",
            False,
        ),
    ],
    ids=["new package", "own module", "edited package", "shadow", "path file", "settings"],
)
def test_a_new_context_sees_the_sandboxs_files(sandbox, change, expression, forks):
    assert sandbox.shell(f"{SITE}; {change}") == (0, "")
    context = sandbox.new_context()
    assert sandbox.value(f"[{expression}, {IS_FORK}]", context_id=context) == [1, forks]


def test_an_idle_kernel_never_wakes(bridge):
    with bridge.create(autoCheckpoint=False) as sandbox:
        pid = sandbox.value("os.getpid()", "import os")
        observer = sandbox.new_context()
        count = f"subprocess.getoutput('grep -h ctxt /proc/{pid}/task/*/status')"
        watch = f"[{count}, time.sleep(1.1) or {count}]"

        def slept_through():
            before, after = sandbox.value(watch, "import subprocess, time", context_id=observer)
            return "ctxt" in before and before == after

        wait_until(slept_through, "a second without a wake-up", timeout=20)
