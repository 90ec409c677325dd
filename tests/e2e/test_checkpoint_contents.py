"""What a checkpoint keeps, names and survives, on real kernels that run alone."""

from pathlib import Path

import pytest

import checkpoint_kernels
from checkpoint_kernels import carry_over, reasons

pytestmark = pytest.mark.unsanitized
start = checkpoint_kernels.start


def test_definitions_settings_and_sharing_come_back(start):
    old = start()
    old.run("""
        import dataclasses, enum, functools, inspect, os, random, sys, typing, xml.dom.minidom
        from random import randrange
        rate = 2
        def scale(n: int, *, plus=1): return n * rate + plus
        @functools.cache
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        def counter():
            count = 0
            def up():
                nonlocal count
                count += 1
            return up, lambda: count
        up, read = counter()
        Colour = enum.Enum("Colour", "RED")
        class Pair(typing.NamedTuple):
            a: int
        @dataclasses.dataclass
        class Base:
            items: list
            @functools.cached_property
            def size(self): return len(self.items)
        class Child(Base):
            def __init__(self): super().__init__(shared)
        shared = [Colour.RED, Pair(1)]
        child, table, _private = Child(), {"k": shared}, 7
        keys, scope, out = table.keys(), globals(), sys.stdout
        chain = None
        for _n in range(2000): chain = [chain]
        os.mkdir("sub"); os.chdir("sub"); sys.path.append("/nowhere")
        with open("note", "w") as f: f.write("kept")
        os.environ["ADDED"] = "a\\nb"; del os.environ["HOME"]
        random.seed(5); randrange(9)
    """)
    new, lost = carry_over(old, start)
    assert lost == {}
    reply = new.run("""
        rate = 10
        assert scale(2) == 21 and fib(80) == 23416728348467685 and _private == 7
        assert "n * rate" in inspect.getsource(scale)
        up(); assert read() == 1
        assert child.items is shared is table["k"] is Child().items and child.size == 2
        assert shared[0] is Colour.RED and type(shared[1]) is Pair and isinstance(child, Base)
        table["new"] = 1; assert list(keys) == ["k", "new"]
        assert scope is globals() and out is sys.stdout and xml.dom.minidom.parseString
        assert f.closed and open(f.name).read() == "kept" and "/nowhere" in sys.path
        assert os.environ["ADDED"] == "a\\nb" and "HOME" not in os.environ
        twin = random.Random(5); twin.randrange(9)
        assert (randrange(99999), random.random()) == (twin.randrange(99999), twin.random())
    """)
    assert reply["execution_count"] == 2


def test_objects_that_plain_pickling_refuses_or_changes_come_back(start):
    old = start()
    old.run("""
        import enum, functools, re, weakref
        class Late(OSError):
            def __init__(self, days, *, who):
                super().__init__(5, f"{days} days"); self.who = who
        class Bad(Exception):
            def __init__(self, what): super().__init__(f"bad {what}")
        late, bad = Late(3, who="me"), Bad("luck")
        tags = []
        class Plugin:
            def __init_subclass__(cls, tag): tags.append(tag); cls.tag = tag
        class Csv(Plugin, tag="csv"): pass
        @functools.singledispatch
        def kind(value): return "other"
        kind.register(int, lambda value: "int")
        class Registering(type):
            def __new__(meta, name, bases, body):
                tags.append(body["tag"]); return super().__new__(meta, name, bases, body)
        class Xml(metaclass=Registering): tag = "xml"
        class Coin(enum.Enum):
            DIME = 10, "silver"
            def __init__(self, cents, metal): self.metal = metal
        class Proxy:
            def __init__(self, inner): self.inner = inner
            def __getattr__(self, name): return getattr(self.inner, name)
        plugin, proxy, nothing = Csv(), Proxy("a"), type(None)
        alive, dead = weakref.ref(plugin), weakref.ref(Csv())
        cache = weakref.WeakValueDictionary(a=plugin)
        matches = [*re.finditer(r"(?<=-)(?P<n>\\d)", "-1-2"), re.fullmatch("a|ab", "ab")]
    """)
    new, lost = carry_over(old, start)
    assert lost == {}
    new.run("""
        assert (str(late), late.errno, late.who) == ("[Errno 5] 3 days", 5, "me")
        assert str(bad) == "bad luck"
        class Tsv(Plugin, tag="tsv"): pass
        class Svg(Xml): tag = "svg"
        assert tags == ["csv", "xml", "tsv", "svg"] and Csv.tag == "csv"
        assert Coin.DIME.metal == "silver" and proxy.upper() == "A" and nothing() is None
        assert (kind(1), kind("")) == ("int", "other")
        assert alive() is plugin is cache["a"] and dead() is None
        assert [match.span() for match in matches] == [(1, 2), (3, 4), (0, 2)]
    """)


def test_arrays_and_tables_share_memory_as_before_through_two_restores(start):
    kernel = start()
    kernel.run("""
        import numpy as np, pandas as pd
        big, small = np.zeros((300, 300), order="F"), np.zeros(6)
        things = np.array([[], "a", "b"], object)
        corner, odd, tail = big[::-1, 5:7].T, small[1::2], things[1:]
        raw = bytearray(8); word = np.frombuffer(raw, "u4", offset=4)
        masked = np.ma.masked_array(small, [1, 0, 0, 0, 0, 0])
        frozen = np.arange(3); frozen.flags.writeable = False
        mapped = np.memmap("map", "u1", "w+", shape=4); part = mapped[2:]
        private = np.memmap("map", "u1", "c")
        df = pd.DataFrame({"n": np.arange(20_000), "s": "x", "c": pd.Categorical(["u"] * 20_000)})
        df["t"] = pd.date_range("2020", periods=20_000, freq="s", tz="UTC")
        column, top, source = df["n"], df.head(), pd.Series([1, 2, 3])
        labels, copy = pd.Index(source), df.copy()
        np.random.seed(1)
    """)
    kernel, lost = carry_over(kernel, start)
    assert lost == {"private": "a memory map that cannot be opened again"}
    kernel, lost = carry_over(kernel, start)
    assert lost == {}
    kernel.run("""
        big[299, 5], small[3], things[2], raw[4] = 1, 2, 3, 4
        assert (corner[0, 0], odd[1], masked[3], tail[1], word[0]) == (1, 2, 2, 3, 4)
        assert big.flags.f_contiguous and masked.mask[0] and not frozen.flags.writeable
        part[0] = 9; part.flush()
        assert mapped[2] == 9 and open("map", "rb").read() == bytes([0, 0, 9, 0])
        pd.testing.assert_frame_equal(df, copy)
        column.iloc[0], top.iloc[1, 0], source.iloc[0] = 50, 60, 70
        assert df["n"][:2].tolist() == [0, 1] and labels[0] == 1
        df.loc[2, "n"] = 80
        assert (df["n"][2], column[2], top["n"][2]) == (80, 2, 2)
        assert np.random.rand() == np.random.RandomState(1).rand()
    """)


def test_a_bad_object_is_named_and_costs_only_itself(start):
    old = start()
    old.run("""
        import ctypes, multiprocessing, sqlite3, threading, time
        class Odd:
            def __init__(self, reduce): self.reduce = reduce
            def __reduce__(self): return self.reduce()
        class Fussy:
            def __setstate__(self, state): raise SystemExit("no")
        holder = [[1], threading.Lock()]
        same_holder, inside_holder = holder, holder[0]
        lines, db, pipe = (n for n in "ab"), sqlite3.connect(":memory:"), multiprocessing.Pipe()
        def uses_db(): return db
        crashes, hangs = Odd(lambda: ctypes.string_at(0)), Odd(lambda: time.sleep(999))
        unloadable = {"first": ["seen here"], "bad": Odd(lambda: (int, ("x",))), "last": ["too"]}
        first, last, wrapper = unloadable["first"], unloadable["last"], (unloadable,)
        fussy = Fussy(); fussy.friend = {"of": fussy}; friend = fussy.friend
        after = [first, last]
    """)
    new, lost = carry_over(old, start, deadline_ms=16_000)
    assert set(lost) == {
        *("holder", "same_holder", "lines", "db", "pipe", "crashes", "hangs"),
        *("unloadable", "wrapper", "fussy", "friend"),
    }
    assert "crashed" in lost["crashes"]
    assert "more than 4 s" in lost["hangs"]
    assert "invalid literal" in lost["wrapper"]
    new.run(f"""
        assert not globals().keys() & {set(lost)}
        assert after == [["seen here"], ["too"]] and after[0] is first and inside_holder == [1]
        db = 5; assert uses_db() == 5
    """)


@pytest.mark.parametrize("verify", [False, True])
def test_an_object_that_crashes_its_loader_costs_only_its_holders(start, verify):
    old = start()
    old.run("""
        import ctypes, os, sys, xml.dom.minidom
        os.makedirs("site-packages/fragile"); open("site-packages/fragile/part.py", "w").close()
        open("site-packages/fragile/__init__.py", "w").close(); sys.path.append("site-packages")
        import fragile.part
        with open("site-packages/fragile/__init__.py", "w") as f: f.write("import os; os.abort()")
        class Bomb:
            def __reduce__(self): return ctypes.string_at, (0,)
        class Fuse:
            def __setstate__(self, state): os._exit(0)
        mixed = [["before"], Bomb(), ["after"]]
        before, after, holder = mixed[0], mixed[2], {"k": mixed}
        many = [Bomb() for _ in range(5000)]
        fuse = Fuse(); fuse.lit = True
        last = 7
    """)
    foretold = reasons(old.ask("checkpoint_request", verify=verify))
    new = start()
    lost = reasons(new.ask("restore_request", wary=not verify))
    assert foretold == (lost if verify else {})
    names = ("fragile", "mixed", "holder", "many", "fuse")
    assert lost == dict.fromkeys(names, "loading it crashed the process")
    new.run("assert (before, after, last) == (['before'], ['after'], 7) and xml.dom.minidom")


def test_options_that_were_set_in_modules_come_back(start):
    old = start()
    old.run("""
        import decimal, logging, os, sys, time, warnings
        import matplotlib.pyplot as plt, numpy as np, pandas as pd
        decimal.getcontext().prec = 5
        plt.style.use("ggplot"); plt.switch_backend("agg")
        pd.options.display.float_format = lambda number: f"<{number:.1f}>"
        np.set_printoptions(precision=2); np.seterr(divide="raise")
        warnings.filterwarnings("error", "strict")
        logging.basicConfig(filename="log", filemode="w", format="%(levelname)s", level="INFO")
        log = logging.getLogger("mine"); log.setLevel("DEBUG"); log.debug("")
        os.environ["TZ"] = "XYZ-9"; time.tzset(); sys.setrecursionlimit(4321)
    """)
    # Twice, as what was restored must count as set.
    middle, _ = carry_over(old, start)
    new, lost = carry_over(middle, start)
    assert lost == {}
    new.run("""
        import pytest
        assert str(decimal.Decimal(1) / 3) == "0.33333"
        assert plt.gca().get_facecolor()[0] == 0xE5 / 255 and plt.get_backend() == "agg"
        assert "<0.3>" in repr(pd.Series([1 / 3])) and str(np.array([1 / 3])) == "[0.33]"
        pytest.raises(FloatingPointError, np.divide, 1, 0)
        pytest.raises(UserWarning, warnings.warn, "strict")
        log.debug(""); logging.debug(""); logging.info("")
        assert open("log").read().split() == ["DEBUG", "DEBUG", "INFO"]
        assert time.tzname[0] == "XYZ" and sys.getrecursionlimit() == 4321
        assert not [name for name in globals() if name.startswith("(")]
    """)


def test_a_low_recursion_limit_does_not_stop_the_imports_of_a_restore(start):
    old = start()
    old.run("import pandas, sys; sold = pandas.Series([49]); sys.setrecursionlimit(80)")
    new, lost = carry_over(old, start)
    assert lost == {}
    new.run("assert (sold[0], sys.getrecursionlimit()) == (49, 80)")


def test_an_option_that_cannot_be_saved_is_named(start):
    old = start()
    old.run("""
        import pandas as pd, threading
        pd.options.display.float_format = lambda number, lock=threading.Lock(): "x"
    """)
    assert list(carry_over(old, start)[1]) == ["(pandas options)"]


def test_in_random_graphs_exactly_the_holders_of_bad_objects_are_lost(start):
    old = start()
    old.run("""
        import random
        class Box: pass
        class Unsaveable:
            def __reduce__(self): raise ValueError
        class Unloadable:
            def __reduce__(self): return int, ("x",)
        def build(chance, names):
            makers = [list, dict, Box] * 4 + [Unsaveable, Unloadable]
            nodes = {name: chance.choice(makers)() for name in names}
            links = {name: [] for name in names}
            for name, node in nodes.items():
                for other in chance.sample(names, chance.randrange(3)):
                    if isinstance(node, list): node.append((nodes[other],))
                    elif isinstance(node, dict): node[other] = (nodes[other],)
                    else: setattr(node, other, (nodes[other],))
                    links[name].append(other)
            bad = {name for name in names if isinstance(nodes[name], Unsaveable | Unloadable)}
            for _ in names: bad |= {name for name in names if bad.intersection(links[name])}
            globals().update(nodes)
            good.update({name: links[name] for name in names if name not in bad})
            doomed.update(bad)
        good, doomed = {}, set()
        for seed in range(80): build(random.Random(seed), [f"g{seed}_{n}" for n in range(9)])
    """)
    new, lost = carry_over(old, start)
    new.run(f"""
        assert doomed == {set(lost)} and len(doomed) > 100 < len(good)
        for name, others in good.items():
            node = globals()[name]
            held = node if isinstance(node, list) else getattr(node, "__dict__", node).values()
            assert [id(each) for (each,) in held] == [id(globals()[other]) for other in others]
    """)


def test_saving_leaves_the_kernel_alone(start):
    kernel = start()
    kernel.run("""
        import os, random, tempfile, time
        with open("numbers", "w") as f: f.writelines(f"{n}\\n" for n in range(30_000))
        source, seen = open("numbers"), []
        log = open("log", "w"); log.write("once")
        folder = tempfile.TemporaryDirectory(dir=".")
        class Meddler:
            def __reduce__(self): return log.flush(), source.read()
        meddler = Meddler()
        random.seed(1)
    """)
    for _ in range(3):
        kernel.run("seen += [int(next(source)) for _ in range(10_000)]")
        assert reasons(kernel.ask("checkpoint_request"))["source"] == "an open file"
    kernel.run("""
        log.close()
        assert seen == list(range(30_000)) and open("log").read() == "once"
        assert os.path.isdir(folder.name) and random.random() == random.Random(1).random()
    """)


def test_cells_run_during_a_save_and_a_newer_save_answers_for_both(start):
    kernel = start()
    kernel.run("""
        import time
        class Slow:
            def __reduce__(self): time.sleep(999)
        slow = Slow()
    """)
    kernel.request("checkpoint_request")
    kernel.run("del slow")
    kernel.request("checkpoint_request")
    for reply in kernel.reply(), kernel.reply():
        assert (reasons(reply), reply["execution_count"]) == ({}, 2)


def test_the_reply_says_whether_anything_still_runs(start):
    kernel = start()
    for code, expected in [
        ("import asyncio, threading", False),
        ("task = asyncio.ensure_future(asyncio.sleep(999))", True),
        ("task.cancel(); await asyncio.wait([task])", False),
        ("threading.Thread(target=threading.Event().wait, daemon=True).start()", True),
    ]:
        kernel.run(code)
        assert kernel.ask("checkpoint_request")["has_background"] is expected


def test_a_thread_in_a_matrix_product_is_not_disturbed(start):
    kernel = start()
    kernel.run("""
        import numpy as np, threading, threadpoolctl
        threadpoolctl.threadpool_limits(2)
        ones, sums, working = np.ones((400, 400)), [], True
        def work():
            while working: sums.append((ones @ ones).sum())
        thread = threading.Thread(target=work); thread.start()
    """)
    for _ in range(10):
        assert list(reasons(kernel.ask("checkpoint_request"))) == ["thread"]
    kernel.run("working = False; thread.join(); assert set(sums) == {400**3}")


def test_a_library_that_pickles_on_its_own_threads_is_saved(start):
    old = start()
    (old.work / "site-packages").mkdir()
    (old.work / "site-packages/pooled.py").write_text(
        "import concurrent.futures\n"
        "pool = concurrent.futures.ThreadPoolExecutor(1)\n"
        "class Frame:\n"
        "    def __init__(self, n): self.n = pool.submit(int, n).result()\n"
        "    def __reduce__(self): return Frame, (pool.submit(int, self.n).result(),)\n"
    )
    old.run("""
        import sys; sys.path.append("site-packages")
        from pooled import Frame
        frames = [Frame(1), Frame(2)]; last = frames[1]
    """)
    assert reasons(old.ask("checkpoint_request")) == {}
    old.run("last.n = 3")
    new, lost = carry_over(old, start, verify=True)
    assert lost == {}
    new.run("assert [frame.n for frame in frames] == [1, 3] and last is frames[1]")


def test_a_failed_write_keeps_the_previous_checkpoint(start):
    kernel = start()
    kernel.run("import resource")
    assert reasons(kernel.ask("checkpoint_request")) == {}
    previous = kernel.path.read_bytes()
    kernel.run("big = bytes(2**21); resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))")
    reply = kernel.ask("checkpoint_request")
    assert (reply["status"], reply["ename"]) == ("error", "CheckpointFailed")
    assert "File too large" in reply["evalue"]
    assert list(kernel.path.parent.iterdir()) == [kernel.path]
    assert kernel.path.read_bytes() == previous


def test_damage_is_reported_and_the_file_set_aside(start):
    kernel = start()
    assert kernel.ask("restore_request")["outcome"] == "absent"
    kernel.run("x = 'payload'")
    kernel.ask("checkpoint_request")
    kernel.run("del x")
    good = kernel.path.read_bytes()
    for damaged, reason in [
        (b"", "cut short"),
        (good[:-1], "checksum"),
        (good.replace(b"payload", b"PAYLOAD"), "checksum"),
        (good[:16] + b"\3" + good[17:], "version 3"),
        (bytes(len(good)), "not a checkpoint"),
    ]:
        kernel.path.write_bytes(damaged)
        reply = kernel.ask("restore_request")
        assert reply["outcome"] == "damaged"
        assert reason in reply["reason"]
        assert Path(f"{kernel.path}.damaged").read_bytes() == damaged
    kernel.run("assert 'x' not in globals()")
