"""examples/mcp_analyst.py, with a scripted model: no language model runs here. The script plays
one, and goes on only if what it was shown is what a real one would need."""

import http.server
import json
import re
import sys
import threading
import zipfile

import pandas as pd

from harness import BINARY, ROOT, run

SALES = ROOT / "examples/demo/sales.csv"
TOTALS = """
sales = pd.read_csv("sales.csv")
revenue = (sales.units * sales.unit_price).groupby(sales.region).sum().sort_values(ascending=False)
revenue.to_frame("revenue").style.format("{:.2f}")
"""
CHART = "revenue.plot.bar(title='Revenue').figure.savefig('revenue.png')"
REPORT = """
import docx
report = docx.Document()
report.add_paragraph({!r})
report.add_picture("revenue.png")
report.save("report.docx")
"""


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "role": "assistant",
        "tool_calls": [{"id": "1", "type": "function", "function": function}],
    }


def scripted_model():
    """Is sent the content of the latest message, and yields its own."""
    assert "sales.csv" in (yield)
    assert "no tool 'plot'" in (yield call("plot"))
    assert "NameError" in (yield call("exec_cell", code=TOTALS))
    table = yield call("exec_cell", code="import pandas as pd" + TOTALS)
    finding = "{} earns most: {}.".format(*re.search(r"\| (\w+) \| ([\d.]+) \|", table).groups())
    (image,) = yield call("exec_cell", code=CHART)
    assert image["image_url"]["url"].startswith("data:image/png;base64,")
    assert "report.docx" in (yield call("exec_cell", code=REPORT.format(finding)))
    assert "/downloads/report.docx" in (yield call("share_file", path="report.docx"))
    yield {"role": "assistant", "content": finding}


def test_the_analyst_answers_and_hands_over_a_report_with_a_scripted_model(no_bridge, tmp_path):
    model = scripted_model()
    next(model)

    class Api(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            message = model.send(asked["messages"][-1]["content"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = ["--url", f"http://127.0.0.1:{server.server_port}/v1", "--model", "scripted"]
        command = [sys.executable, ROOT / "examples/mcp_analyst.py", "--cellbridge", BINARY]
        done = run(*command, *options, SALES, "Who earns most?", cwd=tmp_path, env=no_bridge.env)
        server.shutdown()

    sales = pd.read_csv(SALES)
    revenue = (sales.units * sales.unit_price).groupby(sales.region).sum()
    finding = f"{revenue.idxmax()} earns most: {revenue.max():.2f}."
    assert done.stdout.splitlines()[-1] == finding
    with zipfile.ZipFile(tmp_path / "analysis/report.docx") as report:
        assert finding in report.read("word/document.xml").decode()
        assert "word/media/image1.png" in report.namelist()
