"""A DataFrame from a cell into the caller's pandas, beside Jupyter Server with `to_dict`."""

import contextlib
from functools import partial

import pandas as pd

import ours
import peers
from cellbridge import CodeInterpreter
from cells import PEER, PEER_FORMATTERS, SETUP
from measure import Row, medians_in_turns

# Work, variable, samples.
FRAMES = [("200,000 x 5", "usual", 5), ("2,000,000 x 5", "large", 3)]


def through_arrow(notebook, name):
    return notebook.exec_cell(name, data=False).results[0].to_pandas()


def through_json(peer, name):
    (bundle,) = (each["data"] for each in peer.contents(name) if "data" in each)
    return pd.DataFrame(bundle["e2b/data"])


def rows():
    with (
        ours.bridge() as bridge,
        CodeInterpreter(url=bridge.url, api_key=bridge.api_key) as sandbox,
        peers.jupyter_server() as server,
        contextlib.closing(server.new_caller()) as peer,
    ):
        assert sandbox.notebook.exec_cell(SETUP).error is None
        assert peer(SETUP + PEER_FORMATTERS) == ""
        sides = [partial(through_arrow, sandbox.notebook), partial(through_json, peer)]
        pd.testing.assert_frame_equal(*(side("usual") for side in sides), check_exact=True)
        for size, name, count in FRAMES:
            mine, theirs = medians_in_turns([partial(side, name) for side in sides], count)
            yield Row(f"a {size} DataFrame, by `to_pandas()`", mine, PEER, theirs, 10)
