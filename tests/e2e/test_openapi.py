"""docs/openapi.json, held to the route table and to real replies."""

import json
import re
import subprocess

import jsonschema
import openapi_spec_validator

from harness import BINARY, ROOT

SPEC = json.loads((ROOT / "docs/openapi.json").read_text())
OPERATIONS = {
    f"{method.upper()} {path}": operation
    for path, item in SPEC["paths"].items()
    for method, operation in item.items()
}


def validate(value, schema):
    jsonschema.validate(value, schema | {"components": SPEC["components"]})


def test_the_file_is_valid_and_has_exactly_the_servers_routes():
    openapi_spec_validator.validate(SPEC)
    routes = json.loads(subprocess.check_output([BINARY, "serve", "--list-routes"]))
    assert sorted(OPERATIONS) == sorted(routes)


def test_a_route_needs_a_credential_unless_it_is_documented_as_public(bridge):
    for route, operation in OPERATIONS.items():
        method, path = re.sub(r"{\w+}", "x", route).split()
        status = bridge.request(method, path, headers={"X-API-Key": None}).status
        # OpenAPI has no scheme for a credential in the path.
        is_guarded = operation.get("security", SPEC["security"]) or "{token}" in route
        assert (status == 401) == bool(is_guarded), route


def test_real_requests_and_replies_fit_their_schemas(bridge, sandbox):
    def call(route, body=None, query="", **names):
        operation = OPERATIONS[route]
        method, path = route.format(**{"sandbox": sandbox.id} | names).split()
        if isinstance(body, dict):
            validate(body, operation["requestBody"]["content"]["application/json"]["schema"])
        reply = bridge.request(method, path + query, body, {"E2b-Sandbox-Id": sandbox.id})
        assert str(reply.status) in operation["responses"], (route, reply)
        if not reply.body:
            return None
        kind = reply.headers.get_content_type()
        schema = operation["responses"][str(reply.status)]["content"][kind]["schema"]
        texts = reply.body.splitlines() if kind == "application/x-ndjson" else [reply.body]
        for text in texts:
            validate(json.loads(text), schema)
        return json.loads(texts[0])

    cell = "import pandas as pd; print(1); display(pd.DataFrame({'a': [1]})); open('f', 'w'); 1 / 0"
    execution = call("POST /execute", {"code": cell})["id"]
    call("GET /executions/{id}", id=execution)
    call("GET /executions/{id}/rendering", id=execution)
    call("POST /render", b'{"type": "stdout", "text": "1"}')
    context = call("POST /contexts", {"cwd": "/tmp"})["id"]
    call("GET /api/kernels/{id}", id=context)
    call("POST /contexts/{id}/restart", id=context)
    call("POST /contexts/{id}/interrupt", id=context)
    call("GET /contexts/{id}/notebook", id=context)
    call("DELETE /contexts/{id}", id=context)

    watcher = call("POST /filesystem.Filesystem/CreateWatcher", {"includeEntry": True})
    call("POST /files", b"content", "?path=uploaded")
    call("POST /filesystem.Filesystem/GetWatcherEvents", watcher)
    call("POST /filesystem.Filesystem/ListDir", {"path": "/"})
    call("POST /process.Process/List", {})

    volume = call("POST /volumes", {"name": "documented", "sizeMB": 8})["volumeID"]
    call("PUT /volumecontent/{volume}/file", b"content", "?path=f", volume=volume)
    call("PATCH /volumecontent/{volume}/path", {"mode": 0o600}, "?path=f", volume=volume)
    call("GET /volumecontent/{volume}/dir", None, "?path=/", volume=volume)
    call("GET /volumes")
    call("DELETE /volumes/{volume}", volume=volume)

    secret = call("POST /secrets", {"name": "documented", "value": "1"})["secretID"]
    call("POST /secrets/{secret}", {"value": "2"}, secret=secret)
    call("GET /secrets")
    call("DELETE /secrets/{secret}", secret=secret)
    call("GET /sandboxes/{sandbox}/network/refusals")

    snapshot = call("POST /sandboxes/{sandbox}/snapshots", {})["snapshotID"]
    for path in ("", "/metrics", "/processes"):
        call("GET /sandboxes/{sandbox}" + path)
    for path in ("v2/sandboxes", "sandboxes/metrics", "snapshots", "templates", "disk"):
        call(f"GET /{path}")
    for path in ("executions", "contexts", "api/kernels", "api/kernelspecs"):
        call(f"GET /{path}")
    call("DELETE /templates/{id}", id=snapshot)
    (fork,) = call("POST /sandboxes/{sandbox}/fork", {"count": 1})
    call("DELETE /sandboxes/{sandbox}", sandbox=fork["sandbox"]["sandboxID"])
    call("POST /sandboxes/{sandbox}/hibernate")
    call("POST /disk/prune", {"olderThanSeconds": 0, "dryRun": True})
    call("POST /sandboxes/{sandbox}/connect", {"timeout": 0})
