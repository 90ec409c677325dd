"""Each language through the bridge, beside the same kernel with no bridge and no sandbox."""

import json
import statistics
from functools import partial

import harness
import ours
import peers
from cells import checked
from measure import Bound, Row, medians_in_turns, timed_ms

CELLS = {
    "javascript": "6 * 7",
    "typescript": "6 * (7 as number)",
    "bash": "echo $((6 * 7))",
    "r": "6 * 7",
    "java": "6 * 7",
    "ruby": "6 * 7",
    "cpp": "6 * 7",
}
TEMPLATE = harness.TEMPLATES / "polyglot" / "current"
# Shows a kernel its template's files at the paths that it expects.
IN_TEMPLATE = """
set -e
root=$1 runtime=$2
shift 2
for folder in usr proc dev; do mount --rbind /$folder "$root/$folder"; done
mount --bind "$runtime" "$root/.cellbridge"
mount --rbind /tmp "$root/tmp"
mount -t tmpfs tmpfs "$root/home/user"
exec unshare --root "$root" --wd /home/user "$@"
"""


def alone(manifest, kernel):
    runtime = harness.BUILD / "lib/cellbridge/runtime"
    unshare = ["unshare", "--mount", *([] if harness.IS_ROOT else ["--map-root-user"])]
    argv = [*unshare, "sh", "-c", IN_TEMPLATE, "sh", str(TEMPLATE / "root"), str(runtime)]
    return peers.kernel([*argv, *kernel["argv"]], manifest["env"] | kernel["env"])


def first_cell_ms(bridge, language):
    with ours.caller(bridge, templateID="polyglot") as http:
        http("1")
        return timed_ms(checked(partial(http, language=language), CELLS[language], "42"))


def rows():
    manifest = json.loads((TEMPLATE / "template.json").read_text())
    with ours.bridge() as bridge, ours.caller(bridge, templateID="polyglot") as http:
        for kernel in manifest["kernels"][1:]:
            language, name = kernel["language"], kernel["display_name"]
            start = statistics.median(first_cell_ms(bridge, language) for _ in range(3))
            yield Bound(f"{name}: start, to a first result", start, None, "ms")
            with alone(manifest, kernel) as bare:
                callers = partial(http, language=language), bare
                actions = [checked(each, CELLS[language], "42") for each in callers]
                bridged, direct = medians_in_turns(actions, 200)
            yield Bound(f"{name}: warm cell", bridged, None, "ms")
            yield Bound(f"{name}: what the bridge adds to that", bridged - direct, 0.5, "ms")
        with peers.kernel(peers.BASH_KERNEL) as peer:
            callers = partial(http, language="bash"), peer
            mine, theirs = medians_in_turns([checked(c, CELLS["bash"], "42") for c in callers], 30)
            yield Row("Bash: warm cell", mine, "bash_kernel", theirs, 20)
