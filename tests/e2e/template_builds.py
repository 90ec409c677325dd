"""Builds templates through the API, with E2B's SDK or with plain requests."""

from e2b import Template
from e2b_code_interpreter import Sandbox

from harness import wait_until


class Builder:
    """As a context manager, it deletes the templates that it has built."""

    def __init__(self, bridge):
        self.bridge = bridge
        self.options = {"api_url": bridge.url, "sandbox_url": bridge.url, "api_key": bridge.api_key}
        self.names = set()

    def build(self, template, name, **options):
        """Returns the lines of the log."""
        entries = []
        self.names.add(name.partition(":")[0])
        Template.build(template, name, on_build_logs=entries.append, **self.options, **options)
        return [entry.message for entry in entries]

    def create(self, name, **options):
        return Sandbox.create(name, **self.options, **options)

    def request(self, name):
        """The path of a new build that waits to be started."""
        self.names.add(name)
        build = self.bridge.request("POST", "/v3/templates", {"name": name}).expect(202).json
        return f"/templates/{name}/builds/{build['buildID']}"

    def finish(self, path, **order):
        """Starts a build, and returns its last status."""
        self.bridge.request("POST", "/v2" + path, order).expect(202)
        wait_until(
            lambda: self.bridge.request("GET", path + "/status").json["status"] != "building"
        )
        return self.bridge.request("GET", path + "/status").json

    def stored(self):
        """The snapshots that hold templates and cached steps."""
        return {row["snapshotID"] for row in self.bridge.request("GET", "/disk").json["snapshots"]}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in self.names:
            self.bridge.request("DELETE", f"/templates/{name}").expect(204, 404)
