"""The default template has what an analyst needs, and a sandbox can add to it."""

import pytest
import yaml

import harness
import lifetime_helpers
import local_packages
from lifetime_helpers import post
from supervised import restart

EXAMPLE = harness.ROOT / "examples" / "untidy_spreadsheet"


def upload(sandbox, path):
    lifetime_helpers.upload(sandbox, path.name, path.read_bytes()).expect(200)


def bash(sandbox, command):
    return sandbox.run(command, language="bash").stdout


def test_the_untidy_spreadsheet_becomes_a_table_and_two_charts(sandbox):
    upload(sandbox, EXAMPLE / "export.csv")
    execution = sandbox.run((EXAMPLE / "clean.py").read_text())
    table, bars, lines = execution.results
    assert table["data"] == {
        "city": ["東京", "दिल्ली", "서울", "القاهرة", "Αθήνα", "Zürich"],
        "orders": [3, 2, 2, 2, 2, 3],
        "euros": [3503.0, 3397.0, 2564.0, 2164.5, 2057.0, 1492.0],
    }
    assert [bar["value"] for bar in bars["chart"]["elements"]] == table["data"]["euros"]
    assert [line["label"] for line in lines["chart"]["elements"]] == ["Kettle", "Teapot"]
    assert bars["png"] and lines["png"]
    assert execution.stderr == ""


def test_labels_in_other_scripts_have_glyphs_under_any_theme(sandbox):
    draw = """
        import matplotlib.pyplot as plt, seaborn
        seaborn.set_theme()
        plt.title({!r}, weight="bold")
        plt.savefig("chart.pdf"); plt.savefig("chart.svg"); plt.show()
    """
    assert (
        sandbox.run(draw.format("销售 うり 매출 बिक्री مبيعات מכירות ขาย বিক্রয় விற்பனை")).stderr == ""
    )
    assert "missing from" in sandbox.run(draw.format("\U0010fffd")).stderr


def test_tables_go_through_excel_parquet_and_sql_into_a_model(sandbox):
    setup = """
import duckdb, pandas as pd, scipy.stats, sklearn.linear_model, statsmodels.formula.api as smf
pd.DataFrame({"x": [1, 2, 3], "y": [3, 5, 7]}).to_excel("t.xlsx", index=False)
pd.read_excel("t.xlsx").to_parquet("t.parquet")
table = duckdb.sql("select * from 't.parquet'").df()
slopes = [
    smf.ols("y ~ x", table).fit().params["x"],
    scipy.stats.linregress(table.x, table.y).slope,
    sklearn.linear_model.LinearRegression().fit(table[["x"]], table.y).coef_[0],
]"""
    assert sandbox.value("slopes", setup) == pytest.approx([2, 2, 2])


def test_a_missing_language_names_the_shipped_template_that_has_it(bridge):
    def read(path):
        return yaml.safe_load((harness.ROOT / "templates" / path).read_text())

    kernels = read("common/defaults.yaml")["kernels"]
    with bridge.create(templateID="base") as box:

        def refusal(language):
            reply = box.request("POST", "/execute", {"code": "1", "language": language})
            return reply.expect(400).json["message"]

        for template in ("data-analysis", "polyglot"):
            for language in read(f"{template}/template.yaml")["kernels"]:
                for name in (language.upper(), *kernels[language].get("aliases", ())):
                    assert f"the template '{template}' has" in refusal(name)
        assert refusal("cobol").endswith("it has: python, bash")


# Each of these fails, or gives a wrong result, in the version after the one that is pinned.
USUAL_CODE = """
import dateutil.tz, duckdb, matplotlib.pyplot as plt, numpy as np, pandas as pd, polars as pl
import plotly.graph_objects as go, sklearn.linear_model
plt.boxplot([[1, 2], [3, 4]], labels=["a", "b"]); plt.cm.get_cmap("viridis", 3); plt.close()
assert duckdb.sql("select list_transform([1], x -> x + 1)").fetchone() == ([2],)
assert np.trapz([1, 3]) == 2
days = pd.date_range("2024-01-30", periods=3, tz=dateutil.tz.gettz("America/New_York"))
df = pd.DataFrame({"a": [1, None, 3]}, days)
assert df.fillna(method="ffill").resample("M").sum().a.tolist() == [2, 3]
df["a"].fillna(0, inplace=True)
assert df.applymap(int).a.tolist() == [1, 0, 3]
assert pl.DataFrame({"a": [1], "b": [2]}).melt(id_vars="a").select(pl.count()).item() == 1
go.Scattermapbox(lat=[1], lon=[2])
sklearn.linear_model.LogisticRegression(multi_class="multinomial")
"""


def test_the_calls_that_models_are_used_to_still_work(sandbox):
    sandbox.run(USUAL_CODE)


def test_word_powerpoint_and_pdf_files_are_written_and_read_offline(bridge):
    setup = """
import docx, fpdf, pdfplumber, pptx, pypdf, reportlab.platypus as platypus
report = docx.Document(); report.add_paragraph("word"); report.save("a.docx")
deck = pptx.Presentation()
deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "slide"; deck.save("a.pptx")
page = fpdf.FPDF(); page.add_page(); page.set_font("Helvetica"); page.cell(text="page")
page.output("a.pdf")
grid = platypus.Table([["a", "b"], ["1", "2"]], style=[("GRID", (0, 0), (-1, -1), 1, "black")])
platypus.SimpleDocTemplate("b.pdf").build([grid])
found = [
    docx.Document("a.docx").paragraphs[0].text,
    pptx.Presentation("a.pptx").slides[0].shapes.title.text,
    pypdf.PdfReader("a.pdf").pages[0].extract_text(),
    pdfplumber.open("b.pdf").pages[0].extract_table(),
]"""
    with bridge.create(allow_internet_access=False) as box:
        assert box.value("found", setup) == ["word", "slide", "page", [["a", "b"], ["1", "2"]]]


def test_uv_installs_where_cells_import_from(sandbox, tmp_path):
    wheel = local_packages.wheel(tmp_path, "greeting", "1.0", "WORD = 'hello'")
    upload(sandbox, wheel)
    bash(sandbox, f"uv pip install --offline --no-index {wheel.name}")
    assert sandbox.value("greeting.WORD", "import greeting") == "hello"


def test_pip_installs_into_one_sandbox_for_as_long_as_it_lasts(bridge, sandbox, tmp_path):
    wheel = local_packages.wheel(tmp_path, "greeting", "1.0", "WORD = 'hello'")
    assert sandbox.execute("import greeting").error["name"] == "ModuleNotFoundError"
    upload(sandbox, wheel)
    bash(sandbox, f"pip install --no-index {wheel.name}")
    assert sandbox.value("greeting.WORD", "import greeting") == "hello"

    post(sandbox, "hibernate").expect(200, 204)
    post(sandbox, "connect").expect(200, 201)
    assert sandbox.shell("python -c 'import greeting; print(greeting.WORD)'") == (0, "hello")
    with bridge.create() as other:
        assert other.execute("import greeting").error["name"] == "ModuleNotFoundError"


def test_an_upgrade_of_a_preloaded_package_shows_after_a_restart(bridge, sandbox, tmp_path):
    wheel = local_packages.wheel(tmp_path, "cycler", "99.0", "__version__ = '99.0'")
    context = sandbox.new_context()
    assert sandbox.value("'cycler' in sys.modules", "import sys", context_id=context)
    before = sandbox.value("cycler.__version__", "import cycler", context_id=context)
    upload(sandbox, wheel)
    bash(sandbox, f"pip install --no-index --no-deps {wheel.name}")
    assert "still has the old cycler loaded" in sandbox.run("pass", context_id=context).stderr
    assert sandbox.run("pass", context_id=context).stderr == ""
    restart(sandbox, context)
    assert sandbox.value("cycler.__version__", "import cycler", context_id=context) == "99.0"
    with bridge.create() as other:
        assert other.value("cycler.__version__", "import cycler") == before


@pytest.mark.parametrize("where", ["", "--global"], ids=["here", "global"])
def test_npm_installs_into_one_sandbox(bridge, sandbox, tmp_path, where):
    package = local_packages.npm_package(tmp_path, "greeting", "exports.word = 'hello'")
    uses = ["require('greeting').word", "import {word} from 'greeting'; word"]
    assert all(sandbox.execute(use, language="js").error for use in uses)
    upload(sandbox, package)
    bash(sandbox, f"npm install --offline {where} ./{package.name}")
    assert [sandbox.run(use, language="js").text for use in uses] == ["hello", "hello"]
    with bridge.create() as other:
        assert other.execute(uses[0], language="js").error
