"""A cold kernel: python -m cellbridge_kernel -f CONNECTION_FILE."""

import sys

from .kernel import Kernel

arguments = sys.argv[1:]
kernel = Kernel()
kernel.take_over()
kernel.run(arguments)
