"""Container images made from Debian's and conda-forge's packages, and a real registry for them.

What takes long to make is kept in build/images.
"""

import base64
import contextlib
import fcntl
import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import harness
from harness import run

CACHE = harness.TEMPLATES.parent / "images"
ARCHITECTURE = "arm64" if os.uname().machine == "aarch64" else "amd64"
SHELL_PACKAGES = "base-files,bash,coreutils,dash,findutils,grep,gzip,libc-bin,sed,tar"
LOGIN = "alice:secret"
# The registry reads only bcrypt.
HTPASSWD = "alice:$2b$04$ZLDBjacVRf2XKRn6fYO18uRaFqOazgx0NFgK7z7dSyrg2qhmbtF6S\n"


def entry(name, content=b"", **attributes):
    """One member of a layer. The attributes are those of tarfile.TarInfo."""
    info = tarfile.TarInfo(name.rstrip("/"))
    content = content.encode() if isinstance(content, str) else content
    info.size = len(content)
    if name.endswith("/"):
        info.type, info.mode = tarfile.DIRTYPE, 0o755
    for attribute, value in attributes.items():
        setattr(info, attribute, value)
    return info, content


def link(name, target, kind=tarfile.SYMTYPE):
    return entry(name, type=kind, linkname=target)


def layer(*entries):
    """The bytes of a tar."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as tar:
        for info, content in entries:
            tar.addfile(info, io.BytesIO(content))
    return output.getvalue()


def digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def oci_layout(folder, layers, architecture=ARCHITECTURE, **config):
    """`layers` are tars, as bytes or files. `config` has OCI's names: Env, WorkingDir, User."""
    blobs = folder / "blobs/sha256"
    blobs.mkdir(parents=True, exist_ok=True)

    def add(content, kind):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        name = digest(content)
        (blobs / name.removeprefix("sha256:")).write_bytes(content)
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": name, "size": len(content)}

    tars = [tar if isinstance(tar, bytes) else tar.read_bytes() for tar in layers]
    listed = [add(tar, "layer.v1.tar") for tar in tars]
    rootfs = {"type": "layers", "diff_ids": [row["digest"] for row in listed]}
    whole = {"os": "linux", "architecture": architecture, "config": config, "rootfs": rootfs}
    whole["history"] = [{"created": "2020-01-01T00:00:00Z"} for _ in layers]
    manifest = {"schemaVersion": 2, "config": add(whole, "config.v1+json"), "layers": listed}
    index = {"schemaVersion": 2, "manifests": [add(manifest, "manifest.v1+json")]}
    (folder / "index.json").write_text(json.dumps(index))
    (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return folder


def cached(name, make):
    """`make` gets a scratch folder, and returns the file that it made there."""
    CACHE.mkdir(exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (CACHE / name).exists():
            with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
                os.chmod(scratch, 0o755)
                shutil.move(make(Path(scratch)), CACHE / f"{name}.draft")
            (CACHE / f"{name}.draft").rename(CACHE / name)
    return CACHE / name


def extract_packages(root, suite, packages):
    """Unpacks them and what they depend on, without running their slow scripts."""
    where = ["--format", "$(REPO_URI)", "Component: main", "Origin: Debian", "Label: Debian"]
    mirror = run("apt-get", "indextargets", *where).stdout.split()[0]
    options = ["--quiet", "--mode=chrootless", "--variant=extract", f"--include={packages}"]
    run("mmdebstrap", *options, suite, root, f"deb {mirror} {suite} main")
    for unwanted in ("dev", "usr/share/doc", "usr/share/locale", "usr/share/man", "usr/share/info"):
        shutil.rmtree(root / unwanted, ignore_errors=True)


def pack(root, *options):
    tar = root.with_suffix(".tar")
    run("tar", "--create", "--file", tar, "--owner=0", "--group=0", *options, "-C", root, ".")
    return tar


def debian(suite="bookworm"):
    """A layer with Bash and little else. That of bullseye has glibc 2.31, and trixie's 2.41."""

    def make(scratch):
        root = scratch / "root"
        extract_packages(root, suite, SHELL_PACKAGES)
        (root / "etc/passwd").write_text("root:x:0:0:root:/root:/bin/bash\n")
        (root / "etc/group").write_text("root:x:0:\n")
        return pack(root)

    return cached(f"{suite}.tar", make)


def debian_python(suite="bookworm"):
    """A layer for on top of that: Python 3.11 with PyYAML, 3.9 for bullseye or 3.13 for trixie."""

    def make(scratch):
        extract_packages(scratch / "root", suite, "python3,python3-yaml")
        with tarfile.open(debian(suite)) as below:
            (scratch / "below").write_text("\n".join(i.name for i in below if not i.isdir()))
        return pack(scratch / "root", "--no-wildcards", f"--exclude-from={scratch}/below")

    return cached(f"{suite}-python.tar", make)


def conda_python():
    """A layer with Python 3.13 in /opt/conda."""

    def make(scratch):
        where = ["--prefix", scratch / "root/opt/conda", "--relocate-prefix", "/opt/conda"]
        what = ["--override-channels", "--channel", "conda-forge", "python=3.13"]
        run("micromamba", "create", "--quiet", "--yes", "--no-pyc", *where, *what)
        return pack(scratch / "root", "--exclude=include", "--exclude=share", "--exclude=*.a")

    return cached("conda.tar", make)


def registry_program():
    """Not installed, as Debian's package would start a registry for the whole network."""

    def make(scratch):
        run("apt-get", "download", "docker-registry", cwd=scratch)
        run("dpkg-deb", "--extract", *scratch.glob("*.deb"), scratch)
        return scratch / "usr/bin/docker-registry"

    return cached("docker-registry", make)


class Registry(contextlib.ExitStack):
    """It has no TLS. With `login`, it lets in only LOGIN."""

    def __init__(self, login=False, host="127.0.0.1"):
        super().__init__()
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        self.port = harness.free_port()
        self.address = f"{host}:{self.port}"
        self.log = self.home / "log"
        storage = {"filesystem": {"rootdirectory": str(self.home / "data")}}
        config = {"version": "0.1", "storage": storage, "http": {"addr": self.address}}
        if login:
            (self.home / "htpasswd").write_text(HTPASSWD)
            config["auth"] = {"htpasswd": {"realm": "tests", "path": str(self.home / "htpasswd")}}
        (self.home / "config.yml").write_text(json.dumps(config))
        with self.log.open("w") as log:
            command = [registry_program(), "serve", self.home / "config.yml"]
            process = self.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        self.callback(process.kill)
        harness.wait_until(lambda: harness.is_listening(self.port, host), "the registry")

    def push(self, layout, name):
        """Returns the image's reference and its digest."""
        options = ["--dest-tls-verify=false", f"--dest-creds={LOGIN}", "--dest-compress-level=1"]
        options += ["--dest-compress-format=gzip", f"--digestfile={self.home}/digest"]
        run("skopeo", "copy", *options, f"oci:{layout}", f"docker://{self.address}/{name}")
        return f"{self.address}/{name}", (self.home / "digest").read_text()

    def docker_login(self, home):
        """Leaves in that home folder what `docker login` would."""
        logins = {"auths": {self.address: {"auth": base64.b64encode(LOGIN.encode()).decode()}}}
        (home / ".docker").mkdir(exist_ok=True)
        (home / ".docker/config.json").write_text(json.dumps(logins))
