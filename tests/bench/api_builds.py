"""Building a template through E2B's API, with its SDK, which asks for news every 0.2 s."""

import statistics

from e2b import Template

import ours
from measure import Bound, samples_ms, timed_ms
from template_builds import Builder


def rows():
    with ours.bridge() as bridge:
        builder = Builder(bridge)
        (bridge.home / "data").write_bytes(bytes(range(256)) * 4096)
        template = Template(file_context_path=bridge.home).from_template("data-analysis")
        template = template.copy("data", "data")
        for number in range(9):
            template = template.run_cmd(f"cp data data{number}")

        def build():
            builder.build(template, "timed")

        yield Bound("build ten small steps", timed_ms(build), None, "ms")
        yield Bound("build them again", statistics.median(samples_ms(build, 5)), 1000, "ms")

        def create():
            with bridge.create(templateID="timed") as sandbox:
                sandbox.run("1")

        lifetime = statistics.median(samples_ms(create, 20))
        yield Bound("create its sandbox, run a cell and kill it", lifetime, None, "ms")
