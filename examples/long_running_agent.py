"""An agent whose work outlives its own crashes.

    python long_running_agent.py --fail-at 3    # stops with an error, and prints the sandbox's id
    python long_running_agent.py SANDBOX        # carries on where that run stopped

Progress is saved under /data after each batch, and the dataset stays in the kernel's memory.
"""

import argparse
import json

from cellbridge import CodeInterpreter

BATCHES = 5
PROGRESS_FILE = "/data/progress.json"
LOAD_DATASET = """
import numpy as np
readings = np.arange(1_000_000).reshape(5, -1)
"""


def run(sandbox: CodeInterpreter, code: str) -> str:
    execution = sandbox.notebook.exec_cell(code, timeout=600)
    if execution.error and execution.error.name == "ContextRestored":
        # The host rebooted or ran short while this agent was away, and the cell has not run.
        print(execution.error.value)
        execution = sandbox.notebook.exec_cell(code, timeout=600)
    if execution.error:
        raise RuntimeError(execution.to_llm())
    return execution.text or ""


def work(sandbox: CodeInterpreter, fail_at: int | None) -> int:
    if not sandbox.filesystem.exists(PROGRESS_FILE):
        print("Loading the dataset")
        run(sandbox, LOAD_DATASET)
        sandbox.filesystem.write(PROGRESS_FILE, "[]")

    sums: list[int] = json.loads(sandbox.filesystem.read(PROGRESS_FILE))
    for batch in range(len(sums), BATCHES):
        if batch == fail_at:
            raise ConnectionError("the model's API is down")
        sums.append(int(run(sandbox, f"int(readings[{batch}].sum())")))
        sandbox.filesystem.write(PROGRESS_FILE, json.dumps(sums))
        print(f"Batch {batch} done")
    return sum(sums)


def main() -> None:
    parser = argparse.ArgumentParser(description="An agent whose work outlives its own crashes.")
    parser.add_argument("sandbox", nargs="?", help="the id that a failed run printed")
    parser.add_argument("--fail-at", type=int, help="pretend that this batch meets an error")
    arguments = parser.parse_args()

    sandbox = (
        CodeInterpreter.reconnect(arguments.sandbox) if arguments.sandbox else CodeInterpreter()
    )
    print(f"Sandbox {sandbox.id}")
    # An exception in this block parks the sandbox, with its files and variables.
    with sandbox:
        print(f"Total {work(sandbox, arguments.fail_at)}")
        sandbox.kill()


if __name__ == "__main__":
    main()
