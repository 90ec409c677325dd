"""Makes the image that holds a pod's namespaces open: pause_image.py FOLDER"""

import sys
import tempfile
from pathlib import Path

from harness import run
from images import entry, layer, oci_layout

with tempfile.TemporaryDirectory() as scratch:
    program = Path(scratch, "pause")
    source = "#include <unistd.h>\nint main(void) { for (;;) pause(); }"
    run("cc", "-static", "-x", "c", "-o", program, "-", input=source)
    files = layer(entry("pause", program.read_bytes(), mode=0o755))
oci_layout(Path(sys.argv[1]), [files], Entrypoint=["/pause"])
