"""Programs and habits from an ordinary machine work in a sandbox, with no option added."""

import re

import pytest

import local_packages
from lifetime_helpers import new, upload

MIB = 2**20
SIZES = """[
    os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE'),
    psutil.virtual_memory().total,
    int(subprocess.getoutput('free --bytes').split()[7]),
    int(subprocess.getoutput('node -p "os.totalmem()"')),
    int(open('/sys/fs/cgroup/memory.max').read()),
]"""


@pytest.mark.parametrize("env", [{}, {"PYTHONHASHSEED": "7"}], ids=["forked", "cold"])
def test_programs_see_the_memory_limit(start_bridge, env):
    bridge = start_bridge("--preload", "none", "--default-memory-mb", 384)
    with bridge.create(envVars=env) as sandbox:
        assert set(sandbox.value(SIZES, "import os, psutil, subprocess")) == {384 * MIB}


@pytest.mark.full
@pytest.mark.parametrize("cpus", [1, 2])
def test_duckdb_spills_and_java_collects_within_the_limit(bridge, cpus):
    query = "select count(*), sum(i) from (select distinct i from range(30000000) t(i))"
    with bridge.create(memoryMB=512, cpuCount=cpus) as sandbox:
        rows = sandbox.value(f"duckdb.sql({query!r}).fetchall()", "import duckdb")
        assert rows == [[30_000_000, sum(range(30_000_000))]]
        flags = sandbox.shell("java -XX:+PrintFlagsFinal -version")[1]
        assert int(re.search(r" MaxHeapSize += (\d+)", flags)[1]) == 128 * MIB


def test_a_program_built_with_address_sanitizer_runs(sandbox):
    build = "echo 'int main(){return 42;}' | gcc -fsanitize=address -x c -o answer - && ./answer"
    assert sandbox.shell(build) == (42, "")


def test_pip_installs_for_the_user_and_replaces_what_the_template_has(bridge, tmp_path):
    greet = local_packages.wheel(tmp_path, "greet", "1", "def main(): print('hi')", script="main")
    newer = local_packages.wheel(tmp_path, "pexpect", "99", "VERSION = 99")
    with new(bridge) as sandbox:
        for wheel in (greet, newer):
            upload(sandbox, wheel.name, wheel.read_bytes()).expect(200)
        sandbox.run(f"%pip install --user --no-index {greet.name}")
        assert sandbox.run("import greet; greet.main()").stdout == "hi\n"
        assert sandbox.shell("greet") == (0, "hi")
        assert sandbox.shell(f"pip3 install --no-index --user {newer.name}")[0] == 0
        assert sandbox.shell("python -c 'import pexpect; print(pexpect.VERSION)'") == (0, "99")


def test_the_user_makes_folders_in_the_usual_places(bridge):
    folders = ["/mnt/data", "/media/in", "/srv/www", "/opt/tool", "/home/sandbox", "/workspace"]
    with new(bridge) as sandbox:
        sandbox.run(f"import os\nfor folder in {folders}: os.makedirs(folder)")


@pytest.mark.full
def test_root_manages_accounts(bridge):
    with new(bridge) as sandbox:
        commands = "sudo groupadd staff && sudo useradd -m -G staff ada && sudo -u ada whoami"
        assert sandbox.shell(commands) == (0, "ada")
        assert sandbox.shell("sudo adduser --disabled-password --gecos Bob bob")[0] == 0
        assert sandbox.shell("sudo su bob -c whoami") == (0, "bob")


@pytest.mark.full
def test_the_hosts_chromium_draws_a_page(start_bridge):
    with new(start_bridge("--preload", "none", "--no-network")) as sandbox:
        upload(sandbox, "page.html", b"<script>document.write(6 * 7)</script>").expect(200)
        code, output = sandbox.shell("chromium --headless --dump-dom page.html")
        assert code == 0 and "<body>42</body>" in output, output
        assert sandbox.shell("chromium --headless --screenshot=page.png page.html")[0] == 0
        assert sandbox.value("open('page.png', 'rb').read(4)[1:].decode()") == "PNG"
