"""Export and import, beside tar with zstd on files of the same kind."""

import statistics
import subprocess
import sys

import ours
from layers import COUNT, FILL
from lifetime_helpers import new
from measure import Row, medians_in_turns, settle, timed, timed_ms

FILES = "20,000 files and 200 MB"
PEER = "`tar --zstd` and `sync`"


def rows():
    with ours.bridge() as bridge, new(bridge) as sandbox:
        sandbox.run(FILL)
        subprocess.run([sys.executable, "-c", FILL], cwd=bridge.home, check=True)
        archive = bridge.home / "ours.tar.zst"

        def on_host(script):
            subprocess.run(script, shell=True, cwd=bridge.home, check=True)

        def export():
            bridge.cli("export", sandbox.id, archive)

        mine, theirs = medians_in_turns(
            [export, lambda: on_host("tar --zstd -cf peer.tar.zst data && sync peer.tar.zst")], 3
        )
        yield Row(f"export {FILES}", mine, PEER, theirs)

        def import_ms():
            taken_ms, done = timed(lambda: bridge.cli("import", archive))
            return taken_ms, done.stdout.strip()

        def unpack_ms():
            script = "cd $(mktemp -dp .) && tar --zstd -xf ../peer.tar.zst && sync -f ."
            return timed_ms(lambda: on_host(script))

        turns = []
        for turn in range(3):
            # The bridge stores equal files once, so each turn's differ.
            sandbox.run(f"open('turn', 'w').write('{turn}')")
            export()
            settle()
            (first_ms, _), (again_ms, made) = import_ms(), import_ms()
            settle()
            turns.append((first_ms, again_ms, unpack_ms()))
        assert bridge.cli("exec", "-s", made, "-c", COUNT).stdout.strip() == "20000"
        first, again, theirs = map(statistics.median, zip(*turns, strict=True))
        yield Row("import them", first, PEER, theirs)
        yield Row("import the same archive again", again, PEER, theirs)
