"""exporter.py KIND FOLDER: draws the specification on its input, and writes FOLDER/answer.json.

The exporters run a JavaScript engine or a browser. In a process of their own they can be stopped,
give their memory back, and cannot take the kernel's variables with them.

The answer has `png`, or `error`, or nothing if there is no exporter. For Vega-Lite it also has the
`scene`, in which each item has the `values` that it stands for, and a description of its `marks`.
"""

import asyncio
import base64
import contextlib
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]

_POSITIONS = ("x", "x2", "xc", "y", "y2", "yc", "startAngle", "endAngle")
_LOOKS = ("fill", "stroke", "shape", "strokeDash")
_KEPT = ("marktype", "role", "name", "text")
# Their outlines and tiles come from the internet.
_MAPS = re.compile("geo|choropleth|^(scatter|density)map")
_NOWHERE = "127.0.0.1:9"
_PNG_END = b"IEND\xaeB`\x82"
_POLL_S = 0.005
_MOST_ERROR_CHARACTERS = 500


def draw_plotly(spec: Json) -> Json:
    from kaleido.errors import ChromeNotFoundError

    size = {name: spec.get("layout", {}).get(name) for name in ("width", "height")}
    options = {"format": "png", **{name: value for name, value in size.items() if value}}
    # Kaleido would fetch MathJax for every chart, and Chromium would call its makers.
    browser: Json = {"mathjax": False}
    kinds = (trace.get("type", "") for trace in spec.get("data", ()))
    if not (any(map(_MAPS.search, kinds)) or spec.get("layout", {}).get("images")):
        browser["proxy_server"] = _NOWHERE
    try:
        png = asyncio.run(_plotly_png(spec, options, browser))
    except ChromeNotFoundError:
        return {}
    return {"png": base64.b64encode(png).decode()}


async def _plotly_png(spec: Json, options: Json, browser: Json) -> bytes:
    """Kaleido writes the file, and then takes a quarter of its time to get ready for another."""
    import kaleido

    path = Path(tempfile.gettempdir(), "chart.png")
    async with kaleido.Kaleido(**browser) as exporter:
        writing = asyncio.create_task(exporter.write_fig(spec, path, options, cancel_on_error=True))
        while not writing.done():
            if path.exists() and (png := path.read_bytes()).endswith(_PNG_END):
                writing.cancel()
                return png
            await asyncio.sleep(_POLL_S)
        writing.result()
        return path.read_bytes()


def draw_vega_lite(spec: Json) -> Json:
    import vl_convert

    major = re.findall(r"/v(\d+)", spec["$schema"])[0]
    versions = [each for each in vl_convert.get_vegalite_versions() if each.startswith(major)]
    vega = vl_convert.vegalite_to_vega(spec, versions[-1] if versions else None)
    png = vl_convert.vega_to_png(vega)
    about: Json = {"marks": {}, "scales": {}}
    _tag(vega, about)
    # Vega draws an empty chart when it cannot load the data.
    sources = (each for each in vega.get("data", ()) if "url" in each)
    counts = {each["url"]: f"length(data({json.dumps(each['name'])}))" for each in sources}
    vega.setdefault("encode", {}).setdefault("update", {})["description"] = _pairs(counts)
    scene = _pruned(vl_convert.vega_to_scenegraph(vega)["scenegraph"])
    for url, count in scene["items"][0].pop("values").items():
        if not count:
            raise ValueError(f"no rows came from {url}")
    return {"png": base64.b64encode(png).decode(), "scene": scene, **about}


def _tag(group: Json, about: Json) -> None:
    """Has Vega put the values behind each item, after all transforms, in its `description`."""
    for scale in group.get("scales", ()):
        about["scales"].setdefault(scale["name"], {})["type"] = scale.get("type", "linear")
    for axis in group.get("axes", ()):
        if axis.get("title"):
            about["scales"].setdefault(axis["scale"], {})["title"] = axis["title"]
        labels = axis.setdefault("encode", {}).setdefault("labels", {}).setdefault("update", {})
        labels["description"] = _pairs({"axis": json.dumps(axis["scale"]), "value": "datum.value"})
    for mark in group.get("marks", ()):
        update = mark.setdefault("encode", {}).setdefault("update", {})
        channels = {name: ref for name in (*_POSITIONS, *_LOOKS) if (ref := _ref(update.get(name)))}
        for name in channels.keys() & _POSITIONS:
            if offset := _ref(channels[name].get("offset")):
                channels["offset"] = offset
        fields = {name: ref["field"] for name, ref in channels.items()}
        facets = mark.get("from", {}).get("facet", {}).get("groupby", [])
        fields |= {f"facet {field}": field for field in facets}
        for name in ("x", "y", "startAngle"):
            if fields.get(name, "").endswith("_end"):
                fields[f"{name} unstacked"] = fields[name].removesuffix("_end")
        if "boxplot-box" in mark.get("style", ()):
            column = next(f for f in fields.values() if f.startswith("lower_box_"))
            fields["median"] = column.replace("lower_box_", "mid_box_", 1)
        if any("boxplot" in style for style in mark.get("style", ())):
            fields |= {f"box {field}": field for field in _box_fields(group)}
        update["description"] = _pairs({name: _lookup(field) for name, field in fields.items()})
        name = mark.setdefault("name", f"unnamed_{len(about['marks'])}")
        about["marks"][name] = {"style": mark.get("style", ()), "channels": channels}
        _tag(mark, about)


def _box_fields(group: Json) -> list[str]:
    """The fields that tell boxes apart. Whiskers and outliers are not coloured by them."""
    boxes = (mark for mark in group["marks"] if "boxplot-box" in mark.get("style", ()))
    refs = [ref for box in boxes for ref in map(_ref, box["encode"]["update"].values()) if ref]
    refs += [offset for ref in refs if (offset := _ref(ref.get("offset")))]
    return [
        ref["field"] for ref in refs if not ref["field"].startswith(("lower_box_", "upper_box_"))
    ]


def _ref(rules: Any) -> Json | None:
    """The rule that puts a field through a scale, of the one or several that a channel has."""
    for rule in rules if isinstance(rules, list) else [rules]:
        if isinstance(rule, dict) and "scale" in rule and isinstance(rule.get("field"), str):
            return rule
    return None


def _lookup(field: str) -> str:
    """Vega-Lite has flattened nested fields, so the name has only to lose its escapes."""
    name = re.sub(r"\\(.)", r"\1", field)
    return f"datum[{json.dumps(name)}]"


def _pairs(expressions: dict[str, str]) -> Json:
    """A rule for each name and value, times in milliseconds. An object would lose its keys."""
    pairs = (f"[{json.dumps(k)}, isDate({v}) ? time({v}) : {v}]" for k, v in expressions.items())
    return {"signal": f"[{', '.join(pairs)}]"}


def _pruned(node: Json) -> Json:
    kept = {name: node[name] for name in _KEPT if name in node}
    if isinstance(node.get("description"), list):
        kept["values"] = dict(node["description"])
    return kept | {"items": list(map(_pruned, node["items"]))} if "items" in node else kept


def main(kind: str, folder: str) -> None:
    # If memory runs out, this process and its browser go, and not the kernel.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    # Vega reads a time with no zone as local, and so it comes back as it was.
    os.environ.update(TZ="UTC", TMPDIR=folder)
    time.tzset()
    try:
        answer = (draw_plotly if kind == "plotly" else draw_vega_lite)(json.load(sys.stdin.buffer))
    except ModuleNotFoundError:
        answer = {}
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error}"[:_MOST_ERROR_CHARACTERS]}
    Path(folder, "answer.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
