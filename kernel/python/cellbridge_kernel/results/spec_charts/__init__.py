"""The formats that agents get of charts that are a specification for a browser to draw."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .. import audience
from ..chart_format import CHART_TYPE, Chart
from ..encoding import RawJson, encode
from . import vega_scene

MAX_PLOTLY_IMAGES = 20
TIME_LIMIT_S = 60

_plotly_images = audience.CellTally()


def bundle_of_altair(chart: Any) -> dict[str, RawJson]:
    import altair

    # VegaFusion would compile it, and Vega is not what the MIME type promises.
    is_fused = altair.data_transformers.active == "vegafusion"
    spec = chart.to_dict(context={"pre_transform": False}) if is_fused else chart.to_dict()
    major_version = re.findall(r"/v(\d+)", spec["$schema"])[0]
    text = encode(spec, str)
    bundle = {f"application/vnd.vegalite.v{major_version}+json": RawJson(text)}
    if exported := _export("vega-lite", text):
        bundle["image/png"] = RawJson(encode(exported["png"]))
        bundle |= _chart_data(vega_scene.read, exported)
    return bundle


def bundle_of_plotly(spec: dict[str, Any]) -> dict[str, RawJson]:
    from . import plotly_traces

    bundle = _chart_data(plotly_traces.read, spec)
    # Each takes a second or two, to start a browser.
    if _plotly_images.count < MAX_PLOTLY_IMAGES:
        if exported := _export("plotly", encode(spec, str)):
            bundle["image/png"] = RawJson(encode(exported["png"]))
            _plotly_images.add(1)
    elif _plotly_images.count == MAX_PLOTLY_IMAGES:
        _plotly_images.add(1)
        print(f"[only the first {MAX_PLOTLY_IMAGES} Plotly charts have an image]", file=sys.stderr)
    return bundle


def _chart_data(read: Any, source: object) -> dict[str, RawJson]:
    try:
        chart: Chart | None = read(source)
    except Exception as error:
        print(f"[the chart's data was left out: {type(error).__name__}: {error}]", file=sys.stderr)
        return {}
    return {CHART_TYPE: RawJson(encode(chart))} if chart else {}


def _export(kind: str, spec: bytes) -> Any:
    """What exporter.py makes of it; None if that fails, or if the sandbox has no exporter."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        command = [sys.executable, "-P", str(Path(__file__).with_name("exporter.py")), kind, name]
        quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        try:
            subprocess.run(command, input=spec, timeout=TIME_LIMIT_S, check=True, **quiet)
            answer = json.loads((folder / "answer.json").read_bytes())
        except subprocess.TimeoutExpired:
            answer = {"error": f"it took over {TIME_LIMIT_S} seconds"}
        except subprocess.CalledProcessError as error:
            answer = {"error": f"its exporter ended with status {error.returncode}"}
        except OSError as error:
            answer = {"error": str(error)}
    if "error" in answer:
        print(f"[the chart could not be drawn: {answer['error']}]", file=sys.stderr)
    return answer if "png" in answer else None
