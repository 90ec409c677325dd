"""Volumes over plain HTTP: their records, their files, and the sandboxes that mount them."""

import contextlib
import http.client
import io
import re
import secrets
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import psutil
import pytest

import cellbridge
import harness
import host
from harness import wait_until

MIB = 2**20


class Volume:
    def __init__(self, bridge, **fields):
        self.bridge = bridge
        self.name = "v-" + secrets.token_hex(4)
        info = bridge.request("POST", "/volumes", {"name": self.name} | fields).expect(201).json
        self.id = info["volumeID"]
        self.headers = {"Authorization": f"Bearer {info['token']}", "X-API-Key": None}
        self.folder = bridge.state_dir / "volumes" / self.id

    def target(self, kind, path, **query):
        return f"/volumecontent/{self.id}/{kind}?{urlencode({'path': path} | query)}"

    def request(self, method, kind, path, body=None, **query):
        return self.bridge.request(method, self.target(kind, path, **query), body, self.headers)

    def put(self, path, content, **query):
        return self.request("PUT", "file", path, content, **query)

    def get(self, path):
        return self.request("GET", "file", path)

    def names(self):
        return [entry["name"] for entry in self.request("GET", "dir", "/").expect(200).json]

    def delete(self):
        return self.bridge.request("DELETE", f"/volumes/{self.id}")

    def mounted(self, **fields):
        return self.bridge.create(volumeMounts=[{"name": self.name, "path": "/mnt/v"} | fields])


@pytest.fixture(scope="module")
def own(ordinary_user):
    with harness.Bridge(ordinary_user=ordinary_user) as bridge:
        yield bridge


@pytest.fixture
def volume(own):
    new = Volume(own, sizeMB=16)
    yield new
    new.delete().expect(204, 404)


def services(bridge):
    found = []
    for child in psutil.Process(bridge.process.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [child] if child.name() == "cb-volume" else []
    return found


@pytest.mark.parametrize(
    "body, status, cause",
    [
        ({}, 400, "letters, digits"),
        ({"name": "../up"}, 400, "letters, digits"),
        ({"name": "x" * 129}, 400, "1 to 128"),
        ({"name": "a", "sizeMB": 0}, 400, "sizeMB"),
        ({"name": "a", "region": "eu"}, 501, "region"),
    ],
)
def test_a_bad_volume_is_refused(bridge, body, status, cause):
    assert cause in bridge.request("POST", "/volumes", body).expect(status).json["message"]


def test_of_many_creates_with_one_name_one_wins(bridge):
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda _: bridge.request("POST", "/volumes", {"name": "one"}), range(8))
        assert sorted(reply.status for reply in replies) == [201] + [409] * 7
    bridge.request("DELETE", "/volumes/one").expect(204)


def test_a_token_opens_its_volume_alone(own, volume):
    other = Volume(own)
    other.put("/secret", b"theirs").expect(201)
    for method, kind in [("GET", "file"), ("PUT", "file"), ("GET", "dir"), ("DELETE", "path")]:
        own.request(method, other.target(kind, "/secret"), None, volume.headers).expect(401)
    for path in ("/volumes", f"/volumes/{volume.id}", "/v2/sandboxes"):
        own.request("GET", path, None, volume.headers).expect(401)
    assert own.request("GET", other.target("file", "/secret")).body == b"theirs"
    other.delete().expect(204)
    other.get("/secret").expect(401)
    assert not other.folder.exists()


@pytest.mark.parametrize(
    "method, kind, path, query, status, cause",
    [
        ("PUT", "file", "/f", {}, 409, "force"),
        ("PUT", "file", "/", {"force": "true"}, 400, "directory"),
        ("PUT", "file", "/g", {"mode": "rw"}, 400, "mode"),
        ("PUT", "file", "/g", {"uid": 70000}, 400, "uid"),
        ("POST", "dir", "/a/b", {}, 404, "/a/b"),
        ("POST", "dir", "/f", {"force": "true"}, 409, "exists"),
        ("GET", "dir", "/f", {}, 400, "Not a directory"),
        ("GET", "file", "/", {}, 400, "directory"),
        ("DELETE", "path", "", {}, 400, "root folder"),
        ("DELETE", "path", "/x/../..", {}, 400, "root folder"),
    ],
)
def test_a_bad_call_names_its_cause_and_changes_nothing(
    volume, method, kind, path, query, status, cause
):
    volume.put("/f", b"kept").expect(201)
    assert cause in volume.request(method, kind, path, **query).expect(status).json["message"]
    assert (volume.names(), volume.get("/f").body) == (["f"], b"kept")


def begin_upload(volume, path, **query):
    """Sends the first half of a body."""
    connection = http.client.HTTPConnection("127.0.0.1", volume.bridge.port, timeout=60)
    connection.putrequest("PUT", volume.target("file", path, **query))
    connection.putheader("Authorization", volume.headers["Authorization"])
    connection.putheader("Content-Length", 4 * MIB)
    connection.endheaders(bytes(2 * MIB))
    return connection


def test_an_upload_is_all_or_nothing(volume):
    volume.put("/old", b"old").expect(201)
    begin_upload(volume, "/old", force="true").close()
    with contextlib.closing(begin_upload(volume, "/new")) as slow:
        assert volume.names() == ["old"]
        volume.put("/new", b"first").expect(201)
        slow.send(bytes(2 * MIB))
        assert slow.getresponse().status == 409
    assert (volume.get("/old").body, volume.get("/new").body) == (b"old", b"first")


def test_an_upload_past_the_limit_is_refused_and_room_comes_back(volume):
    content = secrets.token_bytes(10 * MIB)
    volume.put("/a", content).expect(201)
    assert (
        "No space left"
        in volume.put("/b", content + content[: 4 * MIB]).expect(507).json["message"]
    )
    assert volume.names() == ["a"]
    volume.request("DELETE", "path", "/a").expect(204)
    volume.put("/b", content).expect(201)
    assert volume.get("/b").body == content


def test_many_calls_at_once(volume):
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda n: volume.put(f"/d/{n}", b"%d" % n).expect(201), range(64)))
        assert list(pool.map(lambda n: int(volume.get(f"/d/{n}").body), range(64))) == [*range(64)]


def test_the_service_is_confined_replaced_if_it_dies_and_gone_when_idle(start_bridge):
    bridge = start_bridge("--preload", "none")
    volume = Volume(bridge)
    assert not services(bridge)
    volume.put("/only", b"1").expect(201)
    (service,) = services(bridge)
    status = Path(f"/proc/{service.pid}/status").read_text()
    assert "Seccomp:\t2" in status and 0 not in service.uids()
    assert len(Path(f"/proc/{service.pid}/mountinfo").read_text().splitlines()) == 1
    service.kill()
    service.wait(60)
    assert volume.get("/only").body == b"1"
    wait_until(lambda: not services(bridge), "the service to end")


def test_a_burst_of_calls_waits_its_turn(start_bridge):
    bridge = start_bridge("--preload", "none")
    volume = Volume(bridge)
    volume.put("/f", b"1").expect(201)
    with contextlib.ExitStack() as stack:
        callers = [http.client.HTTPConnection("127.0.0.1", bridge.port) for _ in range(600)]
        with host.suspended(services(bridge)[0].pid):
            for caller in callers:
                stack.callback(caller.close)
                caller.request(
                    "GET", volume.target("file", "/f"), headers={"X-API-Key": bridge.api_key}
                )
            bridge.request("GET", "/volumes").expect(200)
        assert {caller.getresponse().read() for caller in callers} == {b"1"}


def test_a_volume_whose_folder_is_lost_says_so(volume):
    volume.folder.rmdir()
    for _ in range(2):
        reply = volume.get("/f").expect(500)
        assert volume.id in reply.json["message"]


def test_a_crash_keeps_volumes_and_clears_a_folder_without_a_record(start_bridge):
    bridge = start_bridge("--preload", "none")
    volume = Volume(bridge, sizeMB=8)
    volume.put("/f", b"acknowledged").expect(201)
    bridge.signal(signal.SIGKILL)
    stray = volume.folder.with_name("0" * 40)
    stray.mkdir()
    bridge.start()
    assert volume.get("/f").body == b"acknowledged"
    listed = bridge.request("GET", "/volumes").json
    assert listed == [{"volumeID": volume.id, "name": volume.name, "sizeMB": 8, "team": "operator"}]
    wait_until(lambda: not stray.exists(), "the stray folder to go")


def test_sandboxes_share_a_volume_that_outlives_them(volume):
    volume.put("/d/given", b"api").expect(201)
    with volume.mounted() as one, volume.mounted() as two, volume.mounted(readOnly=True) as reader:
        assert one.shell("cd /mnt/v && echo -n +one >> d/given && echo 1 > d/new") == (0, "")
        assert two.shell("cd /mnt/v && echo -n +two >> d/given && stat -c %U d/new") == (0, "user")
        assert reader.shell("cat /mnt/v/d/given") == (0, "api+one+two")
        assert "Read-only" in reader.shell("echo more >> /mnt/v/d/given")[1]
        reader.request("POST", "/files?path=/mnt/v/x", b"1").expect(403)
        reader.shell("sudo mount -o remount,rw /mnt/v; sudo touch /mnt/v/x")
        two.request("POST", "/files?path=/mnt/v/sent", b"1").expect(200)
        shown = volume.bridge.request("GET", reader.path).json["volumeMounts"]
        assert shown == [{"name": volume.name, "path": "/mnt/v", "readOnly": True}]
    assert (volume.names(), volume.get("/d/given").body) == (["d", "sent"], b"api+one+two")
    assert volume.request("GET", "path", "/d/new").json["uid"] == 1000


def test_no_link_leads_out_of_a_volume(own, volume):
    key = own.state_dir / "api-key"
    links = {"abs": key, "rel": "../" * 20 + str(key), "up": "..", "fd": "/proc/self/fd/2"}
    links |= {"out": own.home / "planted", "inner": "real"}
    with volume.mounted() as box:
        script = "".join(f"ln -s {target} {name}; " for name, target in links.items())
        assert box.shell(f"cd /mnt/v; {script} echo -n in > real; mkfifo pipe")[0] == 0
    for path in ("/abs", "/rel", "/fd", "/up/up/up/up/api-key", f"/../../../..{key}"):
        volume.get(path).expect(404)
    volume.get("/pipe").expect(404 if harness.ISOLATION == "gvisor" else 400)
    assert volume.get("/inner").body == volume.get("/up/real").body == b"in"
    entry = volume.request("GET", "path", "/abs").json
    assert (entry["type"], entry["target"]) == ("symlink", str(key))
    volume.put("/out", b"x", force="true").expect(201)
    assert not (own.home / "planted").exists()


def test_a_volume_in_use_is_not_deleted_and_a_fork_shares_it(own, volume):
    with volume.mounted() as box:
        own.request("POST", f"{box.path}/hibernate").expect(200)
        assert box.id in volume.delete().expect(409).json["message"]
        volume.put("/while-asleep", b"1").expect(201)
        own.request("POST", f"{box.path}/connect", {"timeout": 0}).expect(201)
        (made,) = own.request("POST", f"{box.path}/fork", {"count": 1}).expect(200, 201).json
        with harness.Sandbox(own, made["sandbox"]) as fork:
            assert fork.shell("mv /mnt/v/while-asleep /mnt/v/moved")[0] == 0
            assert box.shell("ls /mnt/v") == (0, "moved")
    volume.delete().expect(204)


@pytest.mark.namespaces
def test_sandboxes_of_an_old_server_and_a_new_one_share_one_file_system(start_bridge):
    bridge = start_bridge()
    volume = Volume(bridge)
    old = volume.mounted()
    old.run("import fcntl; f = open('/mnt/v/lock', 'w'); fcntl.flock(f, fcntl.LOCK_EX)")
    bridge.signal(signal.SIGKILL)
    bridge.start()
    new = volume.mounted()
    assert new.shell("flock -n /mnt/v/lock true")[0] == 1
    old.run("f.write('unsynced'); f.close()")
    assert new.shell("flock -n /mnt/v/lock cat /mnt/v/lock") == (0, "unsynced")
    bridge.cli("stop")
    bridge.process.wait(60)
    bridge.start()
    assert volume.get("/lock").body == b"unsynced"


FILL = """
import errno, time
def fill(size, count=5000, pause=0):
    try:
        for n in range(count):
            with open(f'/mnt/v/{size}-{n}', 'wb') as f:
                f.write(bytes(size))
            time.sleep(pause)
    except OSError as e:
        return errno.errorcode[e.errno], n
"""


def has_image(volume):
    volume.names()
    return (volume.folder / "volume.ext4").exists()


def test_a_sandbox_cannot_fill_a_volume_past_its_limit(own, ordinary_user, volume):
    assert has_image(volume) == (harness.IS_ROOT and not ordinary_user)
    with volume.mounted() as box:
        box.run(FILL)
        if not has_image(volume):
            assert "a volume" in box.execute("fill(2**20, 400, 0.05)").error["value"]
            volume.put("/more", b"1").expect(507)
            with volume.mounted() as latecomer:
                assert latecomer.shell("sleep 0.3; rm /mnt/v/*") == (0, "")
            volume.put("/more", b"1").expect(201)
            return
        cause, count = box.value("fill(2**20)")
        assert cause == "ENOSPC" and 14 <= count <= 17
        volume.put("/more", bytes(MIB)).expect(507)
        box.shell("rm /mnt/v/*; sync -f /mnt/v")
        cause, count = box.value("fill(0)")
        assert cause == "ENOSPC" and 4000 <= count <= 4200
        assert box.shell("head -c 30M /dev/zero > own") == (0, "")

    def attached():
        return harness.run("losetup", "--associated", volume.folder / "volume.ext4").stdout

    wait_until(lambda: not attached(), "the image to be let go")
    volume.names()
    assert attached()


def test_the_python_client(bridge_env):
    with cellbridge.Bridge() as client:
        volume = client.create_volume("by-client", size_mb=8)
        assert volume.write("d/é.txt", io.BytesIO(b"6")).path == "/d/é.txt"
        with cellbridge.CodeInterpreter(volumes=["by-client:/v/", "by-client:/r:RO"]) as box:
            box.filesystem.write("/v/out", box.filesystem.read("/r/d/é.txt"))
            assert "Read-only" in box.notebook.exec_cell("open('/r/x', 'w')").error.value
            with pytest.raises(cellbridge.ConflictError, match=box.id):
                client.delete_volume("by-client")
        assert 0 < client.disk_usage().volumes["by-client"] < 8 * MIB
        volume.remove("d")
        assert [(entry.name, entry.size) for entry in volume.list()] == [("out", 1)]
        assert client.get_volume("by-client").read("out") == "6"
        assert [(each.name, each.size_mb) for each in client.list_volumes()] == [("by-client", 8)]
        with pytest.raises(ValueError, match="NAME:GUEST"):
            cellbridge.CodeInterpreter(volumes=["by-client"])
        assert [client.delete_volume("by-client") for _ in range(2)] == [True, False]


def test_the_command_line(bridge):
    id = bridge.cli("volume", "create", "by-cli", "--size", "8").stdout.strip()
    assert bridge.cli("volume", "list").stdout.splitlines()[1].split() == [id, "by-cli", "8", "MiB"]
    bridge.cli("exec", "--volume", "by-cli:/v/", input="open('/v/f', 'w').write('kept')")
    code = "print(open('/r/f').read()); open('/r/f', 'w')"
    done = bridge.cli("exec", "--volume", "by-cli:/r:ro", input=code, check=False)
    assert done.stdout == "kept\n" and "Read-only" in done.stderr
    assert "NAME:GUEST" in bridge.cli("create", "--volume", "by-cli", check=False).stderr
    assert re.search(r"^by-cli +volume ", bridge.cli("disk").stdout, re.MULTILINE)
    bridge.cli("volume", "delete", "by-cli")
    assert (
        "'by-cli' was not found"
        in bridge.cli("create", "--volume", "by-cli:/v", check=False).stderr
    )


def test_the_examples_in_the_manual_run(start_bridge):
    bridge = start_bridge()
    page = (harness.ROOT / "docs/reference/volumes.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    env = bridge.env | {"PYTHONPATH": str(harness.ROOT / "clients/python/src")}
    printed = [harness.run(sys.executable, "-c", code, env=env).stdout for code in examples]
    assert printed == ["42\n", "6\n"]


@pytest.mark.full
def test_a_volume_larger_than_the_hosts_disk_leaves_it_its_reserve(tmp_path):
    with host.bridge_on_small_disk(tmp_path, 200, "--preload", "none") as bridge:
        volume = Volume(bridge, sizeMB=400)
        volume.put("/kept", b"kept").expect(201)
        statuses = [volume.put(f"/{n}", b"1" * 20 * MIB).status for n in range(12)]
        assert statuses[0] == 201 and statuses[-1] == 507
        assert shutil.disk_usage(tmp_path).free > 2 * MIB
        volume.request("DELETE", "path", "/0").expect(204)
        assert volume.get("/kept").body == b"kept"
