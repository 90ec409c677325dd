"""Loading a checkpoint: the user's own modules, the trial load, and files of older formats."""

import shutil
import sys
from pathlib import Path

import pytest

import checkpoint_kernels
from checkpoint_kernels import carry_over, reasons

pytestmark = pytest.mark.unsanitized
start = checkpoint_kernels.start

STORED = Path(__file__).with_name("checkpoint_format_1")

PREP = """
import dataclasses, enum, functools, logging, threading, xml.dom.minidom
with open("out.csv", "w") as out: out.write("head\\n")
RATE, seen, lock = 0.1, [], threading.Lock()
log = logging.getLogger(__name__); log.setLevel("DEBUG")
class Kind(enum.Enum): A = 1
@dataclasses.dataclass
class Row:
    kind: Kind
    def cost(self): return RATE * 2
@functools.cache
def version(): return "old"
"""


def files_in(folder):
    paths = (path for path in folder.rglob("*") if "checkpoints" not in path.parts)
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.mark.parametrize("verify", [False, True])
def test_a_users_module_comes_back_without_running_again(start, verify):
    kernel = start()
    for name, text in {
        "prep.py": PREP,
        "données/__init__.py": "print('ran', file=open('ran', 'a'))",
        "données/part.py": "from prep import Row\ndef late(): from . import extra; return extra.N",
        "données/extra.py": "N = 3",
        "bare/tool.py": "n = 1\ndef up():\n    global n\n    n += 1",
        "by_path.py": "n = 1\ndef get(): return n",
    }.items():
        (kernel.work / name).parent.mkdir(exist_ok=True)
        (kernel.work / name).write_text(text)
    kernel.run("""
        import importlib.util, os, pickle, prep, données.part
        from bare.tool import up
        spec = importlib.util.spec_from_file_location("other", "by_path.py")
        loaded = importlib.util.module_from_spec(spec); spec.loader.exec_module(loaded)
        prep.RATE = 0.25; row, seen = prep.Row(prep.Kind.A), prep.seen; up()
        with open("out.csv", "a") as out: out.write("more\\n")
        os.mkdir("elsewhere"); os.chdir("elsewhere")
    """)
    (kernel.work / "prep.py").write_text(PREP.replace("old", "new"))
    shutil.rmtree(kernel.work / "bare")
    before = files_in(kernel.work)
    kernel, lost = carry_over(kernel, start, verify=verify)
    assert list(lost) == ["prep.lock"]
    kernel, lost = carry_over(kernel, start, verify=verify)
    assert (lost, files_in(kernel.work)) == ({}, before)
    kernel.run("""
        import prep as again, bare.tool
        assert again is prep and (row.cost(), prep.version()) == (0.5, "old") and seen is prep.seen
        assert type(row) is prep.Row is données.part.Row and pickle.loads(pickle.dumps(row)) == row
        assert prep.xml.dom.minidom and prep.log.level == 10 and données.part.late() == 3
        up(); loaded.n = 5; assert (bare.tool.n, loaded.get()) == (3, 5)
        import sys; sys.path.append(".."); assert importlib.reload(prep).version() == "new"
    """)


def test_the_trial_names_what_only_a_fresh_kernel_would_miss(start):
    old = start()
    packages = old.work / "site-packages"
    packages.mkdir()
    for name in "removed", "growing":
        (packages / f"{name}.py").write_text("class Thing: pass")
    old.run("""
        import sys; sys.path.append("site-packages")
        import growing, removed
        exec("class Added: pass", vars(growing))
        thing, gone, added = growing.Thing(), removed.Thing(), growing.Added()
    """)
    (packages / "removed.py").unlink()
    new, lost = carry_over(old, start, verify=True)
    assert set(lost) == {"removed", "gone", "added"}
    new.run("assert type(thing) is growing.Thing")


def test_the_trial_names_what_raises_or_hangs_as_it_loads(start):
    old = start()
    old.run("""
        import threading, time
        lock = threading.Lock()
        class Needy:
            def __setstate__(self, state): lock
        class Sleepy:
            def __reduce__(self): return time.sleep, (999,)
        needy, sleepy, fine = Needy(), Sleepy(), 1
        needy.has_state = True
    """)
    new, lost = carry_over(old, start, verify=True, deadline_ms=20_000)
    assert set(lost) == {"lock", "needy", "sleepy"}
    assert "loading it took more than" in lost["sleepy"]
    new.run("assert fine == 1")


def test_the_trial_changes_no_file(start):
    old = start()
    old.run("""
        import os, pathlib, subprocess
        def append():
            with open("appended", "a") as file: file.write("more")
        class Loads:
            def __init__(self, *call): self.call = call
            def __reduce__(self): return load, self.call
        def load(*call): call[0](*call[1:]); return Loads(*call)
        for name in "appended", "emptied", "removed": pathlib.Path(name).write_text("text")
        a, b = Loads(append), Loads(pathlib.Path("emptied").write_text, "")
        c, d = Loads(os.remove, "removed"), Loads(os.makedirs, "made", 0o700, True)
        e = Loads(subprocess.run, ["touch", "touched"]); holder = [a, e]
    """)
    before = files_in(old.work)
    assert reasons(old.ask("checkpoint_request", verify=True)) == {}
    assert files_in(old.work) == before
    assert reasons(start().ask("restore_request")) == {}
    assert {"made", "touched"} <= {path.name for path in files_in(old.work)}


def test_a_list_of_losses_that_is_cut_gives_their_number(start):
    old = start()
    old.run("globals().update({f'lines{n}': (line for line in '') for n in range(3000)})")
    for reply in old.ask("checkpoint_request", verify=True), start().ask("restore_request"):
        assert (len(reasons(reply)), reply["not_kept_total"]) == (1000, 3000)


def test_a_file_that_cannot_be_opened_just_now_stays_where_it_is(start):
    kernel = start()
    kernel.run("import resource; limits = resource.getrlimit(resource.RLIMIT_NOFILE); x = 1")
    reasons(kernel.ask("checkpoint_request"))
    kernel.run("del x; resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))")
    assert "Too many open files" in kernel.ask("restore_request")["evalue"]
    kernel.run("resource.setrlimit(resource.RLIMIT_NOFILE, limits)")
    assert reasons(kernel.ask("restore_request")) == {}
    kernel.run("assert x == 1")


def test_a_checkpoint_of_format_1_loads(start):
    """Release 0.2.0 wrote `variables` on Python 3.11, after running `cell.txt`."""
    kernel = start()
    kernel.path.parent.mkdir()
    shutil.copy(STORED / "variables", kernel.path)
    (kernel.work / "local.py").write_text("N = 4")
    # The file's own import path is only the working folder.
    kernel.run("import sys, numpy.ma, numpy.random, pandas; sys.usual_path = sys.path[:]")
    reply = kernel.ask("restore_request")
    if sys.version_info[:2] != (3, 11):
        assert reply["reason"] == "it was written by another Python, cpython-311"
        return
    assert reasons(reply) == {"source": "an open file"}
    check = """
        assert scale(2) == 6 and fib(9) == 34 and Coin.DIME.metal == "silver" and tags == ["csv"]
        assert child.items is shared and child.size == 1 and list(keys) == ["k"] and local.N == 4
        assert str(bad) == "bad luck" and proxy.upper() == "A" and closed.closed and dead() is None
        assert np.shares_memory(big, corner) and masked.mask[0] and column.tolist() == [1, 2]
        assert pd.get_option("display.precision") == 3
        assert random.random() == random.Random(5).random()
        random.seed(5)
    """
    kernel.run("sys.path[:] = sys.usual_path")
    kernel.run(check)
    kernel, lost = carry_over(kernel, start, verify=True)
    assert lost == {}
    kernel.run(check)


@pytest.mark.parametrize("verify", [False, True])
def test_only_a_save_that_nobody_waits_for_has_a_lower_priority(start, verify):
    old = start()
    old.run("""
        import os
        class Priority:
            def __reduce__(self): raise ValueError(os.nice(0) > usual)
        usual, priority = os.nice(0), Priority()
    """)
    lost = checkpoint_kernels.reasons(old.ask("checkpoint_request", verify=verify))
    assert lost == {"priority": f"ValueError: {not verify}"}
