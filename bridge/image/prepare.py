"""prepare.py: give this root the account, folders and settings of a sandbox. Run it as root."""

import os
import re
import subprocess
import sys
from pathlib import Path

import layout
from access import let_user_write

SHARED_FOLDERS = ["/run", "/tmp", "/var/tmp", "/opt", "/home", "/mnt", "/media", "/srv"]
ACCOUNTS = {
    "passwd": ("root:x:0:0:root:/root:/bin/bash", f"user:x:1000:1000:user:{layout.HOME}:/bin/bash"),
    "group": ("root:x:0:", "user:x:1000:"),
}
# apt's downloader changes to another user, and an ordinary user's sandbox has no other.
APT_SETTINGS = 'APT::Sandbox::User "root";\n'


def glibc_version() -> tuple[int, ...] | None:
    """That of the image: the one which its Bash loads."""
    trace = {"LD_TRACE_LOADED_OBJECTS": "1"}
    listing = subprocess.run(["/bin/bash", "-c", ":"], env=trace, capture_output=True).stdout
    libc = re.search(rb"libc\.so\.6 => (\S+)", listing)
    release = libc and re.search(
        rb"release version (\d+)\.(\d+)", Path(os.fsdecode(libc[1])).read_bytes()
    )
    return tuple(map(int, release.groups())) if release else None


def refuse_unusable() -> None:
    if any(Path("/lib").glob("ld-musl-*")) and not Path("/etc/ld.so.conf").exists():
        sys.exit("The image is built on musl, as Alpine is, and the kernels need glibc.")
    if not os.access("/bin/bash", os.X_OK):
        sys.exit("The image has no /bin/bash, which runs commands and Bash cells.")
    if not glibc_version():
        sys.exit("The image's /bin/bash does not run on glibc, which the kernels need.")


def read(path: Path) -> str:
    return os.fsdecode(path.read_bytes()) if path.exists() else ""


def add_account() -> None:
    """Another name for id 1000, such as `ubuntu`, stays. Ours comes first, so `whoami` gives it."""
    namesake = re.search(r"^user:[^:]*:(\d+):", read(Path("/etc/passwd")), re.MULTILINE)
    for name, (root, user) in ACCOUNTS.items():
        path = Path("/etc", name)
        first, *rest = [
            line for line in read(path).splitlines() if not line.startswith("user:")
        ] or [root]
        lines = [first, user, *rest] if first.startswith("root:") else [user, first, *rest]
        layout.replace(path, "\n".join(lines) + "\n")
    if namesake and int(namesake[1]) != layout.USER_ID and layout.HOME.exists():
        for path in [layout.HOME, *layout.HOME.rglob("*")]:
            if path.lstat().st_uid == int(namesake[1]):
                os.lchown(path, layout.USER_ID, layout.USER_ID)


def trust_hosts_authorities() -> None:
    bundle = Path("/etc", layout.CERTIFICATES)
    own = read(bundle)
    hosts = re.findall(
        r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----",
        read(layout.SETTINGS / layout.CERTIFICATES),
    )
    layout.replace(bundle, "\n".join([own, *(new for new in hosts if new not in own), ""]))
    # Where Debian's OpenSSL looks.
    default = Path("/usr/lib/ssl/cert.pem")
    if not os.path.lexists(default):
        default.parent.mkdir(parents=True, exist_ok=True)
        default.symlink_to(bundle)


def add_settings() -> None:
    for ours in filter(Path.is_file, layout.SETTINGS.iterdir()):
        path = Path("/etc", ours.name)
        kept = read(path) if ours.name == "ld.so.preload" else ""
        layout.replace(path, read(ours) + kept.replace(read(ours), ""))
    if Path("/etc/apt").is_dir():
        layout.replace(Path("/etc/apt/apt.conf.d/cellbridge"), APT_SETTINGS)


def main() -> None:
    os.umask(0o022)
    refuse_unusable()
    for folder in map(Path, SHARED_FOLDERS):
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o1777)
    add_account()
    let_user_write(layout.HOME)
    add_settings()
    trust_hosts_authorities()


if __name__ == "__main__":
    main()
