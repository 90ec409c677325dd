"""Makes `pip install --user` a plain install.

pip refuses that option in a virtual environment. A sandbox's belongs to its user, so it is the
place that was asked for, and there a package can also replace one that the template has.
"""

import os
import sys


def _is_pip() -> bool:
    program = sys.argv[0]
    if program == "-m":
        program = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    return os.path.basename(program).rstrip("0123456789.") == "pip"


if "install" in sys.argv and _is_pip():
    sys.argv[:] = [argument for argument in sys.argv if argument != "--user"]
    os.environ["PIP_USER"] = "0"
