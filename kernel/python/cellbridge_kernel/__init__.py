"""cellbridge's Python kernel: IPython runs the cells, and C does the rest."""

import os
import sys

# `python -m` puts the working folder first, where a user's random.py would break the kernel's own
# imports. imports.py puts it back where IPython has it.
if sys.argv[:1] == ["-m"] and not sys.flags.safe_path and sys.path[0] == os.getcwd():
    del sys.path[0]
