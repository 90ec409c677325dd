"""Hard states, each judged against a kernel that never slept: the same, or else named."""

import sys

import pytest

import checkpoint_kernels
from checkpoint_kernels import compare_with_control

pytestmark = pytest.mark.unsanitized
start = checkpoint_kernels.start

LANGUAGE = [
    (
        """
        import abc, array, collections, contextlib, copy, dataclasses, datetime, decimal, enum
        import fractions, functools, inspect, io, math, pathlib, pickle, random, re, types, typing
        import uuid, zoneinfo, argparse, configparser, ipaddress, string, xml.etree.ElementTree
        class Hue(enum.Enum):
            RED = 1; CRIMSON = 1; BLUE = enum.auto()
            def shout(self): return self.name + "!"
            @property
            def double(self): return self.value * 2
        class Mode(enum.IntFlag): R = 4; W = 2; RW = 6
        class Word(enum.StrEnum): UP = enum.auto()
        class Planet(float, enum.Enum):
            def __new__(cls, mass, moons):
                member = float.__new__(cls, mass); member._value_ = mass; member.moons = moons
                return member
            EARTH = 1.0, 1
        by_hue, odd_mode = {Hue.BLUE: "b"}, Mode.R | Mode(1)
        """,
        """(Hue.CRIMSON is Hue.RED is Hue(1), list(Hue.__members__), list(Hue), by_hue[Hue["BLUE"]],
            Hue.RED.shout(), Hue.BLUE.double, Mode.R | Mode.W is Mode.RW, odd_mode is Mode(5),
            Word("up"), Planet.EARTH.moons, pickle.loads(pickle.dumps(Hue.RED)) is Hue.RED)""",
    ),
    (
        """
        @dataclasses.dataclass
        class Cart:
            items: list = dataclasses.field(default_factory=list)
            most: typing.ClassVar[int] = 3
        @dataclasses.dataclass(frozen=True, slots=True, order=True)
        class Point:
            x: int
            y: int = dataclasses.field(default=0, kw_only=True)
        Point.NAMES = {Point(0): "origin"}
        cart, points = Cart([1]), {Point(1), Point(2)}
        """,
        """
        @dataclasses.dataclass
        class Big(Cart): size: int = 1
        (Big(), Cart(), dataclasses.fields(Cart)[0].default is dataclasses.MISSING,
         dataclasses.asdict(cart), Point.NAMES[Point(0)], Point(1) in points, sorted(points),
         hasattr(Point(1), "__dict__"), str(inspect.signature(Cart)))
        """,
    ),
    (
        """
        class Ordered:
            "Documented."
            zebra = 1; ant = 2
            __slots__ = ("a", "__hidden")
            def __init__(self): self.__hidden = 5
            def hidden(self): return self.__hidden
        class Shape(abc.ABC):
            @abc.abstractmethod
            def area(self): ...
        Shape.register(range)
        T = typing.TypeVar("T", bound=int)
        class Stack(typing.Generic[T]): pass
        @typing.runtime_checkable
        class Sized(typing.Protocol):
            def __len__(self): ...
        class Film(typing.TypedDict, total=False):
            title: typing.Required[str]
            year: int
        @dataclasses.dataclass
        class Link: next: "Link | None" = None
        UserId, slotted, stack = typing.NewType("UserId", int), Ordered(), Stack[int]()
        """,
        """([name for name in vars(Ordered) if "_" not in name], Ordered.__doc__, slotted.hidden(),
            hasattr(slotted, "a"), hasattr(slotted, "__dict__"), inspect.isabstract(Shape),
            issubclass(range, Shape), Stack.__parameters__ == (T,), T.__bound__, UserId(1), UserId,
            stack.__orig_class__, isinstance([], Sized), typing.get_type_hints(Film),
            Film.__required_keys__, Film(year=1), typing.get_type_hints(Link), Link(Link()))""",
    ),
    (
        """
        class Counted:
            made = 0
            def __new__(cls, name):
                cls.made += 1; return super().__new__(cls)
        class Doubling(dict):
            def __setitem__(self, key, value): super().__setitem__(key, value * 2)
        class Tally(collections.defaultdict):
            def __init__(self, label): super().__init__(int); self.label = label
        class Recent(collections.deque):
            def __init__(self): super().__init__(maxlen=2); self.note = "n"
        class Tags(set):
            def __init__(self, *tags): super().__init__(tags)
        class Metres(float):
            def __new__(cls, km): return super().__new__(cls, km * 1000)
        class Span(collections.namedtuple("Span", "start end")):
            def __new__(cls, length): return super().__new__(cls, 0, length)
        class Dotted(dict): __getattr__ = dict.__getitem__
        counted, doubling, tally, recent = Counted("a"), Doubling(), Tally("t"), Recent()
        doubling["a"] = 1; recent.extend("abc")
        tags, far, span, dotted = Tags(1, 2), Metres(2), Span(3), Dotted(a=1)
        """,
        """(Counted.made, doubling, tally["x"], tally.label, recent, recent.note, tags, far, span,
            dotted.a)""",
    ),
    (
        """
        nan = float("nan"); nans = [nan, nan, math.nan, float("nan")]; by_nan = {nan: 1}
        MISSING = object(); empty = inspect.Parameter.empty
        def pick(value=MISSING): return value is MISSING
        source = collections.OrderedDict(a=1)
        read_only, ordered_keys = types.MappingProxyType(source), source.keys()
        @contextlib.contextmanager
        def managed(): yield 4
        try:
            try: open("/nowhere")
            except OSError as cause: raise ValueError("outer") from cause
        except ValueError as error: chained = error
        made = {"k": 1}; exec("def get(): return k", made)
        """,
        """
        source["b"] = made["k"] = 2
        with managed() as four: pass
        (len(set(nans)), by_nan[nan], nans[2] is math.nan, pick(), pick(MISSING), dict(read_only),
         list(ordered_keys), four, str(chained.__cause__), chained.__suppress_context__,
         made["get"](), empty is inspect.Parameter.empty)
        """,
    ),
    (
        """
        everyday = [
            pathlib.Path("/a/b").parent, uuid.UUID(int=5), fractions.Fraction(1, 3),
            decimal.Decimal("1.50"), collections.Counter("aab"), collections.ChainMap({1: 2}),
            datetime.datetime(2020, 11, 1, 1, fold=1, tzinfo=zoneinfo.ZoneInfo("US/Eastern")),
            re.compile("a+", re.I), array.array("i", [1]), types.SimpleNamespace(a=1), range(3),
            argparse.Namespace(a=1), ipaddress.ip_network("10.0.0.0/8"), int | None, list[int],
            typing.Literal["a"], collections.UserDict(a=1),
            inspect.signature(pick).return_annotation,
        ]
        str(everyday[0]); dice, text = random.Random(3), io.StringIO("ab"); text.read(1)
        tree = xml.etree.ElementTree.fromstring("<a><b/></a>"); leaf = tree[0]
        ini = configparser.ConfigParser(); ini.read_string("[s]\\nk=1")
        signature = inspect.signature(Span)
        """,
        """(everyday, dice.random(), text.read(), leaf is tree[0], ini["s"].getint("k"),
            signature)""",
    ),
    (
        """
        class Client:
            def __init__(self): self.lock, self.calls, self._cache = threading.Lock(), [1], {1: 2}
            def __getstate__(self): return {"calls": self.calls}
            def __setstate__(self, state): self.__init__(); self.calls = state["calls"]
        import os, threading
        client = Client(); calls = client.calls
        import signal; os.umask(0o077); signal.signal(signal.SIGALRM, lambda *_: calls.append(3))
        """,
        """
        calls.append(2); signal.raise_signal(signal.SIGALRM)
        client.calls, client.lock.locked(), os.umask(0o022)
        """,
    ),
    (
        """
        class Day(datetime.date): pass
        class Votes(collections.Counter): pass
        day, votes = Day(2020, 1, 1), Votes("aab"); day.note = votes.note = "n"
        parser = argparse.ArgumentParser(); parser.add_argument("-x", default=1)
        from decimal import DefaultContext
        """,
        """(day, day.note, votes, votes.note, parser.parse_args([]),
            DefaultContext is decimal.DefaultContext)""",
    ),
]

NEWER_LANGUAGE = [
    (
        """
        type Vector = list[float]
        type Json = int | list[Json]
        type Tree[T: int, *Ts] = T | list[Tree[T, *Ts]]
        def first[T: (int, str), **P](items: list[T]) -> T: return items[0]
        class Box[T: "Box"]:
            type Inner = list[T]
            def get[U](self, other: U) -> T | U: ...
        box = Box[int]()
        """,
        """(Vector, Vector.__value__, Json.__value__.__args__[1].__args__[0] is Json,
            Tree.__value__,
            Tree.__value__.__args__[0] is Tree.__type_params__[0],
            Tree.__type_params__[0].__bound__,
            first.__type_params__, first.__annotations__["return"] is first.__type_params__[0],
            first.__type_params__[0].__constraints__, Box.__type_params__, Box[str], first([1]),
            Box.Inner.__value__, Box.get.__annotations__, box.__orig_class__, Vector.__module__)""",
    ),
]

LAZY_ANNOTATIONS = [
    (
        """
        @dataclasses.dataclass
        class Chain:
            Count = int
            size: Count
            next: Chain | None = None
            def later(self) -> NotYet: ...
        class Menu(typing.TypedDict):
            below: list[Menu]
        class Row(typing.NamedTuple):
            above: Row | None
        def early(value: NotYet): ...
        class Early(abc.ABC):
            value: NotYet
        chain = Chain(1, Chain(2))
        """,
        """
        class NotYet: pass
        (chain, Chain.__annotations__, Chain.later.__annotations__, typing.get_type_hints(Menu),
         Row.__annotations__, early.__annotations__, Early.__annotations__,
         [field.name for field in dataclasses.fields(Chain)], Chain.__init__.__annotations__)
        """,
    ),
]

DATA = [
    (
        """
        import numpy as np, pandas as pd, matplotlib.pyplot as plt
        gaps = pd.Series(["a", np.nan, np.nan], dtype=object)
        swapped = np.array([[1, 2]], ">i4"); swapped_part = swapped[0, 1:]
        records = np.rec.array([(1, 2.0)], [("a", ">i2"), ("b", "f4")])
        class Measured(np.ndarray):
            def __array_finalize__(self, parent): self.unit = getattr(parent, "unit", None)
        measured = np.arange(3).view(Measured); measured.unit = "m"
        rng, words = np.random.default_rng(1), np.array(["a"], "T")
        others = [np.matrix([[1]]), np.ma.array([1, 2], mask=[0, 1]), np.float32(1), np.poly1d([1]),
                  np.polynomial.Polynomial([1, 2]), np.random.RandomState(1).rand(), np.dtype("i2")]
        pd.set_option("display.max_columns", 20)
        """,
        """
        swapped_part[0] = 7
        (len(set(gaps)), gaps[1] is np.nan, swapped.tobytes(), swapped, records, records.a, words,
         measured.unit, rng.random(), others, pd.get_option("display.max_columns"),
         pd.get_option("display.max_colwidth"))
        """,
    ),
    (
        """
        df = pd.DataFrame({
            "k": list("abab"), "v": [1.0, 2, None, 4], "n": pd.array([1, None, 3, 4]),
            "t": pd.date_range("2020", periods=4, tz="Europe/Paris"),
            "c": pd.Categorical(list("xyxy")),
            "p": pd.period_range("2020", periods=4, freq="M"), "i": pd.cut([1, 2, 3, 4], 2),
            "s": pd.arrays.SparseArray([0, 0, 1, 0]), "o": [[1], {}, None, "a"],
        })
        df.attrs["from"] = df.source = "here"; repr(df); df.loc[1]; column = df["v"]
        columns = df.columns
        grouped, rolling = df.groupby("k"), df["v"].rolling(2); grouped["v"].sum()
        pivoted = df.pivot_table("v", ["k", "c"], aggfunc="sum"); pivoted.loc["a"]
        timed = df.set_index("t")["v"]; monthly = timed.resample("MS"); index = timed.index
        row, kinds, summary = next(df.itertuples()), df.dtypes, df[["v", "n"]].describe()
        for _, last in df.iterrows(): pass
        stamps = [pd.Timestamp("2020-01-01", tz="UTC"), pd.NA, pd.NaT, pd.offsets.BDay(2)]
        """,
        """(df, df.attrs, df.source, kinds, grouped["v"].mean(), rolling.mean(), pivoted,
            monthly.sum(), row,
            last, summary, stamps, index, columns, column)""",
    ),
    (
        """
        fig, (left, right) = plt.subplots(1, 2, figsize=(3, 2), layout="constrained")
        (line,) = left.plot([1, 2], label="a"); legend = left.legend(); left.twinx()
        bar = fig.colorbar(right.imshow([[1, 2]])); axes = df["v"].plot.bar()
        solid = plt.figure().add_subplot(projection="3d"); solid.scatter([1], [1], [1])
        right.contour([[1, 2], [3, 4]]); right.hist([1, 2])
        palette = plt.get_cmap("viridis"); palette(0.5)
        """,
        """
        import io, zlib
        line.set_color("red"); fig.savefig(pixels := io.BytesIO(), format="raw")
        zlib.crc32(pixels.getvalue()), len(axes.patches), palette(0.2)
        """,
    ),
    (
        """
        import openpyxl
        book = openpyxl.Workbook(); sheet = book.active; sheet.append([1, "=A1"])
        cell = sheet["A1"]
        cell.font = openpyxl.styles.Font(bold=True); sheet.column_dimensions["A"].width = 9
        """,
        """
        cell.value = 5; book.save("book.xlsx")
        (sheet.column_dimensions["B"].width, sheet.row_dimensions[3].height, cell.font.b,
         [*openpyxl.load_workbook("book.xlsx").active.values])
        """,
    ),
]

# What `with` and `for` leave behind, and figures whose own pickling goes through JSON.
LEFT_BEHIND = [
    (
        """
        import gzip, numpy as np, pandas as pd, tqdm
        with pd.ExcelWriter("a.xlsx") as writer: pd.DataFrame([1]).to_excel(writer)
        with tqdm.tqdm(total=3) as bar: bar.update(3)
        with gzip.open("a.gz", "wt") as packed: packed.write("a")
        """,
        "writer.engine, bar.n, bar.close(), packed.closed",
    ),
    (
        """
        import plotly.graph_objects, plotly.io; plotly.io.templates.default = "none"
        plot = plotly.graph_objects.Figure([{"type": "bar", "y": np.arange(3.0)}])
        for trace in plot.data: trace.name = "old"
        """,
        "trace.name = 'new'; plot.data[0].y.sum(), plot.to_json(), plotly.io.templates.default",
    ),
]

OTHER_LIBRARIES = [
    (
        """
        import attrs, bs4, pydantic, requests, PIL.Image, pyarrow, scipy.sparse, scipy.stats
        import scipy.interpolate, scipy.optimize, scipy.spatial, plotly.graph_objects, altair
        class Order(pydantic.BaseModel):
            count: int = 1
            _note: str = "n"
            @pydantic.field_validator("count")
            @classmethod
            def positive(cls, count): return abs(count)
        @attrs.define
        class Parcel: items: list = attrs.Factory(list)
        order, parcel = Order(count=-2), Parcel()
        page = bs4.BeautifulSoup("<p>a</p>", "html.parser")
        session, image = requests.Session(), PIL.Image.new("RGB", (2, 2), "red")
        image.save("red.png"); opened = PIL.Image.open("red.png"); opened.load()
        response = requests.Response(); response.status_code = 200
        response.raw = __import__("io").BytesIO(b"1")
        table, sparse = pyarrow.table({"a": [1]}), scipy.sparse.eye(2, format="csr")
        bell, spline = scipy.stats.norm(1, 2), scipy.interpolate.CubicSpline([0, 1, 2], [0, 1, 4])
        best, near = scipy.optimize.minimize(lambda x: x @ x, [1.0]), scipy.spatial.KDTree([[0, 0]])
        tested = scipy.stats.ttest_ind([1, 2, 3], [2, 3, 5])
        plot = plotly.graph_objects.Figure([{"type": "bar", "y": [1]}])
        plot.update_layout(title="t")
        chart = altair.Chart("url").mark_bar().encode(x="a:Q")
        """,
        """(order, order._note, Order(count=-3), Order.model_json_schema(), parcel, Parcel(), page,
            session.headers, image.getpixel((0, 0)), opened.getpixel((0, 0)), opened.format, table,
            sparse.toarray(), bell.cdf(1), response.json(), spline(0.5), best.x, tested,
            near.query([1, 0]),
            plot.data, plot.layout.title, chart.to_dict())""",
    ),
]

LOSSY = [
    (
        "import bs4; soup = bs4.BeautifulSoup('<p><b>a</b></p>', 'html.parser'); b = soup.b",
        "b.string = 'edited'; str(soup)",
    ),
    (
        """
        class Forgetful:
            def __init__(self): self.kept, self._dropped = 1, iter([2])
            def __getstate__(self): return {"kept": self.kept}
        class Copying:
            def __init__(self, items): self.items = items
            def __reduce__(self): return Copying, (list(self.items),)
        class Rounding:
            def __init__(self, value): self.value = value
            def __reduce__(self): return Rounding, (round(self.value),)
        items = [1]
        forgetful, copying, rounding = Forgetful(), Copying(items), Rounding(1.5)
        first_holder = {"k": [rounding]}; second_holder = (first_holder,)
        def closes_over(value=rounding): return value.value
        """,
        "next(forgetful._dropped)",
    ),
    ("", "items.append(2); copying.items"),
    ("", "second_holder[0]['k'][0].value"),
    ("", "closes_over()"),
]


@pytest.mark.parametrize("verify", [False, True])
def test_the_languages_own_objects_come_back_the_same(start, verify):
    states = [*LANGUAGE]
    states += NEWER_LANGUAGE if sys.version_info >= (3, 12) else []
    states += LAZY_ANNOTATIONS if sys.version_info >= (3, 14) else []
    assert compare_with_control(start, states, verify=verify) == ({}, {})


def test_arrays_tables_figures_and_workbooks_come_back_the_same(start):
    assert compare_with_control(start, DATA + LEFT_BEHIND) == ({}, {})


@pytest.mark.full
@pytest.mark.timeout(300)
def test_everyday_values_of_many_libraries_come_back_the_same(start):
    assert compare_with_control(start, DATA + OTHER_LIBRARIES, verify=True) == ({}, {})


@pytest.mark.parametrize("verify", [False, True])
def test_what_a_classs_own_pickling_loses_is_named_with_its_holders(start, verify):
    lost, differences = compare_with_control(start, LOSSY, verify=verify)
    assert differences == {}
    holders = {"first_holder", "second_holder", "closes_over"}
    assert set(lost) == {"soup", "b", "forgetful", "copying", "rounding", *holders}
    assert lost["forgetful"].endswith("Forgetful._dropped would be lost")
    assert lost["copying"].endswith("Copying.items would become a separate copy")
    assert lost["second_holder"].endswith("Rounding.value would change")


@pytest.mark.parametrize(
    ("data", "pickled"), [("numpy.arange(2)", "[0, 1]"), ("{'power': 2}", "{'power': 3}")]
)
def test_a_librarys_private_data_that_changes_is_named(start, tmp_path, data, pickled):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/listing.py").write_text(
        f"class Box:\n    def __getstate__(self): return {{'_data': {pickled}}}"
    )
    code = f"""
        import sys; sys.path.append({str(tmp_path / "site-packages")!r})
        import listing, numpy; box = listing.Box(); box._data = {data}
    """
    lost, differences = compare_with_control(start, [(code, "box._data")])
    assert (list(lost), differences) == (["box"], {})


def test_postponed_annotations_stay_on(start):
    state = ("from __future__ import annotations", "def f(a: Later): pass\nf.__annotations__")
    assert compare_with_control(start, [state], verify=True) == ({}, {})


def test_a_colour_bar_goes_on_following_its_image(start):
    code = """
        import matplotlib.pyplot as plt
        image = plt.imshow([[0, 9]]); scale = plt.colorbar()
        dots = plt.scatter([0, 1], [0, 1], c=[1, 2]); plt.colorbar(dots)
    """
    probe = """
        image.set_clim(0, 5); dots.set_cmap("gray")
        scale.ax.get_ylim(), dots.colorbar.cmap.name
    """
    assert compare_with_control(start, [(code, probe)]) == ({}, {})
