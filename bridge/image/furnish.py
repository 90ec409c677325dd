"""furnish.py ROOT: copy into ROOT what an image may lack, from a template that borrows the host.

`/opt/cellbridge/run NAME` then runs the script NAME.py of this folder in ROOT, whatever its glibc.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import layout

KERNEL_BINARIES = ["bin/driver", "python/cellbridge_kernel/_native.abi3.so"]
# The parts of one glibc work only with each other, so all that a program might load are needed.
GLIBC_PARTS = [
    *("libc.so.6", "libm.so.6", "libmvec.so.1", "libdl.so.2", "librt.so.1", "libutil.so.1"),
    *("libpthread.so.0", "libresolv.so.2", "libanl.so.1", "libnsl.so.1"),
]
SETTINGS = ["profile", "hosts", "hostname", "resolv.conf", "nsswitch.conf", "ld.so.preload"]
MOUNT_POINTS = ["proc", "sys", "dev", layout.RUNTIME.name]


def inside(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


def copy_libraries(root: Path, binaries: list[Path], folder: Path) -> None:
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True, check=True).stdout
    libraries = dict(re.findall(r"^\t([^/\s]+) => (/\S+)", listing, re.MULTILINE))
    glibc = Path(libraries["libc.so.6"]).parent
    copies = {folder / name: path for name, path in libraries.items() if name not in GLIBC_PARTS}
    copies |= {layout.GLIBC / name: glibc / name for name in GLIBC_PARTS if (glibc / name).exists()}
    copies[layout.GLIBC / "ld.so"] = re.findall(r"^\t(/\S*/ld-\S+)", listing, re.MULTILINE)[0]
    for copy, original in copies.items():
        inside(root, copy).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(original, inside(root, copy))


def copy_python(root: Path) -> None:
    prefix = Path(sys.base_prefix)
    interpreter = Path(sys.executable).resolve()
    copy = inside(root, layout.OUR_PYTHON)
    shutil.copytree(prefix, copy, symlinks=True)
    (copy / interpreter.relative_to(prefix)).rename(inside(root, layout.OUR_INTERPRETER))
    copy_libraries(root, [interpreter, *prefix.rglob("lib-dynload/*.so")], layout.PYTHON_LIBRARIES)
    packages = inside(root, layout.PACKAGES)
    shutil.copytree(sysconfig.get_path("purelib"), packages, ignore=shutil.ignore_patterns("*.pth"))


def copy_settings(root: Path) -> None:
    for name in [*SETTINGS, layout.CERTIFICATES]:
        copy = inside(root, layout.SETTINGS / name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if Path("/etc", name).exists():
            shutil.copyfile(Path("/etc", name), copy)


def main(root: Path) -> None:
    os.umask(0o022)
    shutil.rmtree(inside(root, layout.TOP), ignore_errors=True)
    copy_python(root)
    copy_libraries(
        root, [layout.RUNTIME / name for name in KERNEL_BINARIES], layout.KERNEL_LIBRARIES
    )
    copy_settings(root)
    for name in MOUNT_POINTS:
        (root / name).mkdir(exist_ok=True)
    python = layout.on_our_glibc(
        layout.OUR_INTERPRETER,
        str(layout.OUR_INTERPRETER),
        layout.KERNEL_LIBRARIES,
        layout.PYTHON_LIBRARIES,
    )
    script = (
        f'script={layout.RUNTIME}/image/$1.py; shift\nexec {python} -BESu -Xutf8 "$script" "$@"'
    )
    layout.write_script(inside(root, layout.TOP / "run"), script)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
