"""The Python kernel with no bridge, started and driven by jupyter_client."""

import json
import sys
from dataclasses import dataclass

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

import harness

NAME = "cellbridge-alone"
TIMEOUT = 60


def install_kernelspec(data_folder):
    """Writes a kernelspec beneath a folder that JUPYTER_PATH can name."""
    folder = data_folder / "kernels" / NAME
    folder.mkdir(parents=True, exist_ok=True)
    spec = {
        "argv": [sys.executable, "-m", "cellbridge_kernel", "-f", "{connection_file}"],
        "display_name": NAME,
        "language": "python",
        "interrupt_mode": "message",
        "metadata": {"debugger": True, "supported_encryption": ["curve"]},
        "env": {
            "PYTHONPATH": str(harness.RUNTIME / "python"),
            "IPYTHONDIR": str(data_folder / "ipython"),
            "PYTHONDONTWRITEBYTECODE": "1",
        },
    }
    (folder / "kernel.json").write_text(json.dumps(spec))
    return folder.parent


def kernel_manager(name, kernels_folder, **options):
    """The ports that it would choose itself can be taken before the kernel binds them."""
    channels = ("shell", "iopub", "stdin", "control", "hb")
    ports = {f"{channel}_port": harness.free_port() for channel in channels}
    specs = KernelSpecManager(kernel_dirs=[str(kernels_folder)])
    return KernelManager(
        kernel_name=name, kernel_spec_manager=specs, cache_ports=False, **ports, **options
    )


@dataclass
class Outcome:
    reply: dict
    messages: list

    @property
    def content(self):
        return self.reply["content"]

    def of_type(self, kind):
        return [message["content"] for message in self.messages if message["msg_type"] == kind]

    def stream(self, name="stdout"):
        return "".join(part["text"] for part in self.of_type("stream") if part["name"] == name)

    @property
    def text(self):
        return self.of_type("execute_result")[0]["data"]["text/plain"]


class Frontend:
    """Sends requests through `self.client`, a jupyter_client, and gathers what each one gave."""

    def connect(self, manager):
        self.client = manager.client()
        self.client.start_channels(hb=False)
        self.client.wait_for_ready(TIMEOUT)
        # That may have asked more than once. This passes over the spare replies.
        self.client.kernel_info(reply=True, timeout=TIMEOUT)

    def send(self, msg_type, content, metadata=None, buffers=None):
        session, socket = self.client.session, self.client.shell_channel.socket
        return session.send(socket, msg_type, content, metadata=metadata, buffers=buffers)["msg_id"]

    def start(self, code, agent=False, **content):
        metadata = {"cellbridge": {"agent": agent}}
        return self.send("execute_request", {"code": code, **content}, metadata)

    def next_message(self, msg_id):
        while True:
            message = self.client.get_iopub_msg(timeout=TIMEOUT)
            if message["parent_header"].get("msg_id") == msg_id:
                return message

    def until(self, msg_id, kind):
        while (message := self.next_message(msg_id))["msg_type"] != kind:
            pass
        return message

    def until_idle(self, msg_id):
        messages = []
        while (message := self.next_message(msg_id))["content"].get("execution_state") != "idle":
            messages.append(message)
        return messages

    def finish(self, msg_id):
        messages = self.until_idle(msg_id)
        reply = self.client.get_shell_msg(timeout=TIMEOUT)
        assert reply["parent_header"]["msg_id"] == msg_id
        return Outcome(reply, messages)

    def execute(self, code, **options):
        return self.finish(self.start(code, **options))

    def run(self, code, **options):
        outcome = self.execute(code, **options)
        assert outcome.content["status"] == "ok", outcome.content
        return outcome

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.stop_channels()


class LoneKernel(Frontend):
    def __init__(self, folder, **options):
        self.work = folder / "work"
        self.work.mkdir(exist_ok=True)
        self.manager = kernel_manager(NAME, install_kernelspec(folder), **options)
        self.log_path = folder / "kernel.log"
        self.log = self.log_path.open("ab")
        self.manager.start_kernel(cwd=self.work, stderr=self.log)
        self.connect(self.manager)

    def __exit__(self, *_):
        super().__exit__()
        self.manager.shutdown_kernel(now=True)
        self.log.close()
