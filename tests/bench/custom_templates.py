"""A template from an image beside ours, and builds with E2B's SDK, which polls every 0.2 s."""

import statistics

from e2b import Template

import harness
import images
import ours
from measure import Bound, medians_in_turns, samples_ms, timed_ms
from template_builds import Builder
from template_store import Store


def first_cell(bridge, template):
    def action():
        with ours.caller(bridge, templateID=template) as http:
            assert "42" in http("6 * 7")

    return action


def image_rows():
    with Store() as store:
        layout = images.oci_layout(store.home / "layout", [images.debian(), images.debian_python()])
        recipe = store.recipe("slim", f"image: {layout}")
        store.build(recipe)
        again = statistics.median(samples_ms(lambda: store.build(recipe), 5))
        yield Bound("build a template from an unchanged image", again, 1000, "ms")
        with harness.Bridge("--preload", "none", templates=store.path) as bridge:
            mine, theirs = medians_in_turns([first_cell(bridge, n) for n in ("slim", "base")], 30)
        yield Bound("create from `base`, run a cell and kill", theirs, None, "ms")
        yield Bound("the same from an image's template", mine, round(1.2 * theirs, 1), "ms")


def api_rows():
    with ours.bridge() as bridge:
        builder = Builder(bridge)
        (bridge.home / "data").write_bytes(bytes(range(256)) * 4096)
        template = Template(file_context_path=bridge.home).from_template("data-analysis")
        template = template.copy("data", "data")
        for number in range(9):
            template = template.run_cmd(f"cp data data{number}")

        def build():
            builder.build(template, "timed")

        yield Bound("build ten small steps through the API", timed_ms(build), None, "ms")
        yield Bound("build them again", statistics.median(samples_ms(build, 5)), 1000, "ms")
        lifetime = statistics.median(samples_ms(first_cell(bridge, "timed"), 20))
        yield Bound("create from that template, run a cell and kill", lifetime, None, "ms")


def rows():
    yield from image_rows()
    yield from api_rows()
