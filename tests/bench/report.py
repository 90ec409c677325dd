"""The results as a Markdown table and a plot."""

import platform
import re
from pathlib import Path

import matplotlib.figure
import psutil

from measure import Growth, Row

HEAD = "| Work | cellbridge | Peer | Ratio | Target |\n|---|--:|---|--:|---|"


def figure(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def growth_line(row, verdict):
    def both(numbers, unit=""):
        return " and ".join(figure(number) + unit for number in numbers)

    peer = ratios = ""
    if row.peer:
        peer = f"{both(row.peer)} ms, {row.peer_name}"
        ratios = both((theirs / mine for mine, theirs in zip(row.ours, row.peer, strict=True)), "x")
    growth = f"grows {row.factor:.1f}x, at most {row.LIMIT}{verdict}"
    return f"| {row.work} | {both(row.ours)} ms | {peer} | {ratios} | {growth} |"


def line(row):
    verdict = "" if row.met else ", **missed**"
    if isinstance(row, Growth):
        return growth_line(row, verdict)
    ours = f"{figure(row.ours)} {row.unit}".strip()
    if not isinstance(row, Row):
        limit = "" if row.limit is None else f"at most {figure(row.limit)}{verdict}"
        return f"| {row.work} | {ours} | | | {limit} |"
    target = "" if row.target is None else f"{row.target:g}x{verdict}"
    peer = f"{figure(row.peer)} {row.unit}, {row.peer_name}"
    return f"| {row.work} | {ours} | {peer} | {figure(row.ratio)}x | {target} |"


def heading(title):
    return f"| **{title}** | | | | |"


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    kernel = ".".join(platform.release().split(".")[:2])
    return (
        f"{psutil.cpu_count()} cores ({model[1] if model else platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {system}, Linux {kernel}, "
        f"Python {platform.python_version()}"
    )


def table(sections):
    lines = [f"Machine: {machine()}.\n", HEAD]
    for title, rows in sections.items():
        lines += [heading(title), *map(line, rows)]
    return "\n".join(lines) + "\n"


def plot(sections, path):
    rows = [
        row for each in sections.values() for row in each if isinstance(row, Row) and row.target
    ]
    chart = matplotlib.figure.Figure(figsize=(9, 1 + len(rows) * 0.24), layout="constrained")
    axes = chart.subplots()
    places = range(len(rows))
    colours = ["#2a7ab0" if row.met else "#d9822b" for row in rows]
    axes.barh(places, [row.ratio for row in rows], color=colours, log=True)
    axes.scatter([row.target for row in rows], places, marker="|", color="black", label="target")
    for place, row in zip(places, rows, strict=True):
        end = max(row.ratio, row.target)
        axes.text(end * 1.06, place, f"{figure(row.ratio)}x", va="center", fontsize=8)
    axes.set_yticks(places, [row.work.replace("`", "") for row in rows], fontsize=8)
    axes.set(xlabel="times better than the peer (orange: short of the target)", xmargin=0.1)
    axes.set_ylim(len(rows), -1)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    chart.savefig(path, dpi=110)


def publish(sections, docs):
    page = docs / "performance.md"
    before, _, after = page.read_text().split("<!-- figures -->\n")
    page.write_text("<!-- figures -->\n".join([before, table(sections), after]))
    plot(sections, docs / "performance.png")
