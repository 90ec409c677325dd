"""The bridge that the Debian package installs and systemd runs."""

from contextlib import suppress
from pathlib import Path

import harness
from harness import BUILD, TEMPLATES, run, wait_until


class Service(harness.Bridge):
    def __init__(self, options):
        super().__init__()
        self.options = options
        self.state_dir = Path("/var/lib/cellbridge")
        self.port = 49980
        self.command = ["/usr/bin/cellbridge"]
        self.own_env = {}

    def install(self):
        # With no network, the unit can only find its templates up to date.
        run("mount", "--bind", "--mkdir", TEMPLATES, self.state_dir / "templates")
        Path("/etc/default/cellbridge").write_text(f'CELLBRIDGE_OPTIONS="{self.options}"\n')
        run("dpkg", "--install", "--no-triggers", *BUILD.glob("cellbridge_*.deb"))
        self.await_health()
        self.api_key = (self.state_dir / "api-key").read_text().strip()
        return self

    def is_healthy(self):
        with suppress(ConnectionError):
            return self.request("GET", "/health").status < 300

    def await_health(self):
        wait_until(self.is_healthy, "the service", timeout=300)

    def systemctl(self, *arguments):
        return run("systemctl", *arguments, "cellbridge.service").stdout.strip()

    def create(self, **fields):
        return super().create(**{"templateID": "base"} | fields)
