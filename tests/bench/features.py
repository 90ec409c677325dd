"""Features through the interfaces that users call, on new inputs at each run. Needs root.

`BENCH_SEED` repeats a run's inputs.
"""

import feature_cells
import feature_desktop
import feature_files
import feature_lifetimes
from feature_trials import SEED


def rows():
    print(f"BENCH_SEED={SEED}")
    for part in (feature_cells, feature_files, feature_lifetimes, feature_desktop):
        yield from part.rows()
