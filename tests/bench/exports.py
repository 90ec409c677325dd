"""Export and import, beside tar with zstd on files of the same kind."""

import shutil
import subprocess
import sys

import ours
from layers import COUNT, FILL
from lifetime_helpers import new
from measure import Row, medians_in_turns

FILES = "20,000 files and 200 MB"
PEER = "`tar --zstd` and `sync`"


def rows():
    with ours.bridge() as bridge, new(bridge) as sandbox:
        sandbox.run(FILL)
        subprocess.run([sys.executable, "-c", FILL], cwd=bridge.home, check=True)
        archive, made = bridge.home / "ours.tar.zst", []

        def on_host(script):
            subprocess.run(script, shell=True, cwd=bridge.home, check=True)

        def export():
            bridge.cli("export", sandbox.id, archive)

        mine, theirs = medians_in_turns(
            [export, lambda: on_host("tar --zstd -cf peer.tar.zst data && sync peer.tar.zst")], 3
        )
        yield Row(f"export {FILES}", mine, PEER, theirs)

        def unpack():
            on_host("cd $(mktemp -dp .) && tar --zstd -xf ../peer.tar.zst && sync -f .")

        shutil.rmtree(bridge.home / "data")
        mine, theirs = medians_in_turns(
            [lambda: made.append(bridge.cli("import", archive).stdout.strip()), unpack], 3
        )
        assert bridge.cli("exec", "-s", made[-1], "-c", COUNT).stdout.strip() == "20000"
        yield Row("import them", mine, PEER, theirs)
