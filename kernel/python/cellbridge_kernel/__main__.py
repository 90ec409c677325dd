"""A cold kernel: python -m cellbridge_kernel -f CONNECTION_FILE."""

import sys

from . import spare_packages

arguments = sys.argv[1:]
with spare_packages.as_fallback():
    spare_packages.check_installed()
    from .kernel import Kernel

    kernel = Kernel()
kernel.take_over()
kernel.run(arguments)
