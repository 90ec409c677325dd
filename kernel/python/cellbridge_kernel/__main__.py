"""A cold kernel: python -m cellbridge_kernel -f CONNECTION_FILE."""

import sys

from .kernel import Kernel

Kernel().run(sys.argv[1:])
