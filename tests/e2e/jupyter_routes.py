"""One client for every way to a Python kernel. A test module imports the fixture by name.

The same tests run on ipykernel as a control, unless they are marked `ours`.
"""

import contextlib
import uuid

import pytest
import zmq
from jupyter_client import KernelManager

from jupyter_clients import V1, Channels, Launched, install_kernelspecs, pack_v1
from lone_kernel import TIMEOUT, LoneKernel, Outcome

OUR_ROUTES = ["alone", "kernelspec", "gateway"]
ours = pytest.mark.parametrize("client", OUR_ROUTES, indirect=True)
with_control = pytest.mark.parametrize(
    "client", [*OUR_ROUTES, pytest.param("ipykernel", marks=pytest.mark.full)], indirect=True
)
bridged = pytest.mark.parametrize("client", ["gateway"], indirect=True)


class Client:
    """Keeps what it has received and not yet been asked for."""

    def __init__(self):
        self.unread = []
        self.session_id = uuid.uuid4().hex

    def send(self, msg_type, content, channel="shell", subshell=None, metadata=None):
        header = {"msg_id": uuid.uuid4().hex, "msg_type": msg_type, "version": "5.4"}
        header |= {"session": self.session_id, "username": "", "date": "2026-01-01T00:00:00Z"}
        header |= {"subshell_id": subshell} if subshell else {}
        message = {"header": header, "parent_header": {}, "metadata": metadata or {}}
        self.transmit(channel, message | {"content": content})
        return header["msg_id"]

    def take(self, wanted):
        index = 0
        while True:
            if index == len(self.unread):
                message = self.receive()
                self.unread.append(message | {"msg_type": message["header"]["msg_type"]})
            if wanted(self.unread[index]):
                return self.unread.pop(index)
            index += 1

    def until(self, msg_id, msg_type):
        return self.take(lambda m: parent_of(m) == msg_id and m["msg_type"] == msg_type)

    def reply_to(self, msg_id):
        return self.take(lambda m: parent_of(m) == msg_id and m["msg_type"].endswith("_reply"))

    def until_idle(self, msg_id):
        def is_output(m):
            is_event = m["msg_type"] == "debug_event"
            return parent_of(m) == msg_id and m["channel"] == "iopub" and not is_event

        messages = []
        while (message := self.take(is_output))["content"].get("execution_state") != "idle":
            messages.append(message)
        return messages

    def finish(self, msg_id):
        return Outcome(self.reply_to(msg_id), self.until_idle(msg_id))

    def start(self, code, subshell=None, metadata=None, **fields):
        content = {"code": code, "silent": False, "allow_stdin": True, "stop_on_error": False}
        return self.send("execute_request", content | fields, "shell", subshell, metadata)

    def run(self, code, **options):
        outcome = self.finish(self.start(code, **options))
        assert outcome.content["status"] == "ok", outcome.content
        return outcome

    def control(self, msg_type, **content):
        reply = self.reply_to(self.send(msg_type, content, "control"))
        assert reply["channel"] == "control"
        return reply["content"]


def parent_of(message):
    return message["parent_header"].get("msg_id")


class OverZeroMQ(Client):
    def __init__(self, client):
        super().__init__()
        self.session = client.session
        names = ("shell", "control", "stdin", "iopub")
        self.sockets = {name: getattr(client, f"{name}_channel").socket for name in names}

    def transmit(self, channel, message):
        self.session.send(self.sockets[channel], message)

    def receive(self):
        ready, _, _ = zmq.select(list(self.sockets.values()), [], [], TIMEOUT)
        assert ready, f"the kernel fell silent after {[m['content'] for m in self.unread[-4:]]}"
        channel = next(name for name, socket in self.sockets.items() if socket is ready[0])
        return self.session.recv(ready[0])[1] | {"channel": channel}


class OverWebSocket(Client):
    def __init__(self, channels, model):
        super().__init__()
        self.receive = channels.receive
        self.socket = channels.socket
        self.context_id, self.sandbox_id = model["id"], model["sandbox_id"]

    def transmit(self, channel, message):
        self.socket.send(pack_v1(message | {"channel": channel, "buffers": []}))


@contextlib.contextmanager
def through_gateway(bridge):
    model = bridge.request("POST", "/api/kernels", {"name": "python3"}).json
    with Channels(bridge, model["id"], V1) as channels:
        yield OverWebSocket(channels, model)
    bridge.request("DELETE", f"/api/kernels/{model['id']}")


@contextlib.contextmanager
def real_ipykernel(folder):
    manager = KernelManager(kernel_name="python3", transport="ipc", ip=str(folder / "socket"))
    manager.start_kernel(cwd=folder)
    client = manager.client()
    client.start_channels(hb=False)
    client.wait_for_ready(TIMEOUT)
    yield OverZeroMQ(client)
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def client(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("k")
    with contextlib.ExitStack() as stack:
        if request.param == "ipykernel":
            yield stack.enter_context(real_ipykernel(folder))
        elif request.param == "alone":
            yield OverZeroMQ(stack.enter_context(LoneKernel(folder)).client)
        elif request.param == "gateway":
            yield stack.enter_context(through_gateway(request.getfixturevalue("bridge")))
        else:
            env = request.getfixturevalue("bridge").env
            launched = Launched(install_kernelspecs(folder / ".prefix"), folder, env)
            yield OverZeroMQ(stack.enter_context(launched).client)
