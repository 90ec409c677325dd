"""The manual's links lead somewhere, and its guides work as they are written."""

import json
import re
import shlex
import tempfile
from pathlib import Path

import pytest
import yaml

from guides import FENCE, blocks_of, follow
from harness import BINARY, ROOT, TEMPLATES, Bridge, run
from template_store import Store

pytestmark = pytest.mark.unsanitized

DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
GUIDES = sorted(DOCS.glob("guides/*.md"))


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link, as a path and an anchor."""
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def test_every_link_and_anchor_resolves():
    broken = [
        f"{page.relative_to(ROOT)}: {path.name}#{anchor}"
        for page in PAGES
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken, "\n".join(broken)


def test_the_readme_leads_to_every_page():
    assert set(DOCS.rglob("*.md")) <= {path for path, _ in links(ROOT / "README.md")}


def test_every_page_that_the_source_names_exists():
    folders = ["bridge", "clients", "kernel", "lib", "make", "packaging", "templates", "tests"]
    search = ["grep", "-rIoE", "--exclude-dir=node_modules", r"\bdocs/[a-z0-9/-]+\.md"]
    found = run(*search, *folders, "docs/openapi.json", cwd=ROOT).stdout.splitlines()
    assert [line for line in found if not (ROOT / line.split(":")[1]).exists()] == []


def follow_on_a_new_bridge(blocks, templates=TEMPLATES):
    with (
        tempfile.TemporaryDirectory(prefix="cellbridge-test-", dir="/var/tmp") as folder,
        Bridge("--preload", "none", "--allow-mount", folder, templates=templates) as bridge,
    ):
        follow(blocks, bridge, Path(folder))


def having(mark):
    def runs(block):
        return block.mark == mark and block.script and not block.file_name

    pages = [page for page in GUIDES if any(map(runs, blocks_of(page)))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@having("")
def test_a_guide_works_as_written(page):
    follow_on_a_new_bridge([block for block in blocks_of(page) if not block.mark])


@pytest.mark.full
@pytest.mark.timeout(600)
@having("full")
def test_a_guides_slow_steps_work_as_written(page):
    blocks = [block for block in blocks_of(page) if block.mark == "full" or block.file_name]
    if any("template build" in block.code for block in blocks):
        with Store("data-analysis") as store:
            follow_on_a_new_bridge(blocks, store.path)
    else:
        follow_on_a_new_bridge(blocks)


@pytest.mark.full
@pytest.mark.parametrize("name", ["checkpoints", "languages", "lifetimes", "python"])
def test_a_reference_pages_first_example_works(name):
    follow_on_a_new_bridge(blocks_of(DOCS / f"reference/{name}.md")[:1])


def test_the_readmes_example_works():
    (example,) = (block for block in blocks_of(ROOT / "README.md") if block.language == "python")
    example.code += "assert __import__('os').listdir('charts')"
    example.shown_output = "13"
    follow_on_a_new_bridge([example])


def check_command(words):
    """That cellbridge has such a command, with those options."""
    usage = run(BINARY, *words, "--help").stdout
    assert all(word in usage for word in words if word.startswith("--"))


@having("not run")
def test_the_commands_that_cannot_run_here_exist(page):
    code = "".join(block.code for block in blocks_of(page) if block.mark == "not run")
    run("bash", "-n", "-c", code)
    for command in re.findall(r"(?:^|-- )cellbridge (.+)", code, re.MULTILINE):
        check_command(shlex.split(command))
    assert all((ROOT / path).exists() for path in re.findall(r"(?:packaging|clients)/\S+", code))


def test_the_mcp_settings_name_a_real_command():
    blocks = [block for page in GUIDES for block in blocks_of(page) if block.language == "json"]
    assert blocks
    for block in blocks:
        check_command(json.loads(block.code)["mcpServers"]["cellbridge"]["args"])


def test_every_make_target_exists():
    rules = "".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob("make/*.mk")])
    manual = "".join(page.read_text() for page in PAGES if page.name != "CHANGELOG.md")
    named = set(re.findall(r"(?:`|^|sudo )make ([a-z][\w-]*)(?=[`\n]| [ A-Z&])", manual, re.M))
    assert {"demo", "image", "test-cluster"} <= named
    assert named <= set(re.findall(r"^([\w-]+):", rules, re.MULTILINE))


def test_the_kubernetes_guide_fits_the_chart():
    guide = DOCS / "guides/kubernetes.md"
    (mine,) = (block.code for block in blocks_of(guide) if block.file_name == "mine.yaml")
    values = yaml.safe_load((ROOT / "packaging/helm/values.yaml").read_text())
    for section, settings in yaml.safe_load(mine).items():
        assert set(settings) <= set(values[section])
    version = yaml.safe_load((ROOT / "packaging/helm/Chart.yaml").read_text())["appVersion"]
    for page in (guide, DOCS / "reference/containers.md"):
        assert set(re.findall(r"(?:oci|cellbridge):(\d[\d.]+)", page.read_text())) == {version}
