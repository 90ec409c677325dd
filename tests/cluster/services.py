"""A real PostgreSQL and a real S3 server, each with a folder of its own. Both can be restarted."""

import contextlib
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from harness import BUILD, IS_ROOT, run, wait_until


def reserve_port(host="127.0.0.1"):
    """While this socket is open, Linux gives its port only to a server that asks for that one."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((host, 0))
    return holder


class Service(contextlib.ExitStack):
    stop_signal = signal.SIGKILL

    def __init__(self, host="127.0.0.1"):
        super().__init__()
        self.host, self.port = host, self.enter_context(reserve_port(host)).getsockname()[1]
        self.password = secrets.token_hex(16)
        self.home = Path(tempfile.mkdtemp(prefix="cellbridge-test-", dir="/var/tmp"))
        self.process = None
        self.callback(shutil.rmtree, self.home)
        self.callback(self.stop)

    def launch(self, *command, **options):
        with (self.home / "log").open("ab") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), cwd=self.home, stdout=log, stderr=log, **options
            )
        wait_until(lambda: self.process.poll() is not None or self.is_ready(), command[0])
        assert self.process.poll() is None, (self.home / "log").read_text()

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait(60)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self


class Postgres(Service):
    # As in a crash: connections break, and the next start replays the log.
    stop_signal = signal.SIGQUIT
    # It refuses to run as root.
    as_owner = {"user": "nobody", "group": "nogroup", "extra_groups": []} if IS_ROOT else {}

    @property
    def url(self):
        return f"postgresql://cellbridge:{self.password}@{self.host}:{self.port}/postgres"

    @staticmethod
    def program(name):
        return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))

    def start(self):
        if not (self.home / "data").exists():
            if IS_ROOT:
                shutil.chown(self.home, "nobody")
            (self.home / "password").write_text(self.password)
            options = ["--username=cellbridge", "--pwfile=password", "--no-sync", "--encoding=UTF8"]
            run(self.program("initdb"), *options, "data", cwd=self.home, **self.as_owner)
            (self.home / "data/pg_hba.conf").write_text("host all all all scram-sha-256\n")
        where = ["-D", "data", "-h", self.host, "-p", self.port, "-k", ""]
        self.launch(self.program("postgres"), *where, "-c", "fsync=off", **self.as_owner)

    def is_ready(self):
        return run(self.program("pg_isready"), "-d", self.url, check=False).returncode == 0

    def query(self, sql):
        """The rows, one a line."""
        return run(self.program("psql"), "-XAt", "-c", sql, self.url).stdout.strip()


class S3(Service):
    """MinIO, with one bucket."""

    @property
    def url(self):
        return f"http://{self.host}:{self.port}/cellbridge"

    @property
    def env(self):
        return {"AWS_ACCESS_KEY_ID": "cellbridge", "AWS_SECRET_ACCESS_KEY": self.password}

    def start(self):
        (self.home / "data/cellbridge").mkdir(parents=True, exist_ok=True)
        env = {"MINIO_ROOT_USER": "cellbridge", "MINIO_ROOT_PASSWORD": self.password}
        env |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "HOME": str(self.home)}
        address = f"--address={self.host}:{self.port}"
        self.launch(BUILD / "s3/bin/minio", "server", "--quiet", address, "data", env=env)

    def is_ready(self):
        login = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"cellbridge:{self.password}"]
        return (
            run("curl", "--noproxy", "*", "--fail", *login, self.url, check=False).returncode == 0
        )
