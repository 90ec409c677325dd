"""A real agent framework on its E2B executor, with a scripted model."""

from smolagents import ChatMessage, CodeAgent, Model

import local_packages

STEPS = [
    "import pandas as pd, tax\nsales = pd.read_csv('sales.csv')\nprint(len(sales), 'rows')",
    "sales['amount'].total()",
    "final_answer({'gross': tax.add(int(sales['amount'].sum())), 'for': customer})",
]


class ScriptedModel(Model):
    def __init__(self):
        super().__init__()
        self.steps = iter(STEPS)

    def generate(self, messages, **_):
        return ChatMessage(role="assistant", content=f"<code>\n{next(self.steps)}\n</code>")


def test_a_code_agent_installs_a_package_recovers_from_an_error_and_answers(create, tmp_path):
    # The executor runs pip as it starts, so the wheel and the data come from a snapshot.
    seed = create()
    wheel = local_packages.wheel(tmp_path, "tax", "1.0", "def add(net): return net * 6 // 5")
    seed.files.write(f"/wheels/{wheel.name}", wheel.read_bytes())
    seed.files.write("sales.csv", "amount\n100\n250\n150\n")
    snapshot = seed.create_snapshot().snapshot_id
    with CodeAgent(
        tools=[],
        model=ScriptedModel(),
        executor_type="e2b",
        executor_kwargs={
            "template": snapshot,
            "envs": {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/wheels"},
        },
        additional_authorized_imports=["tax"],
        verbosity_level=0,
    ) as agent:
        answer = agent.run("Total the sales, with tax.", additional_args={"customer": "Zoë"})
    seed.delete_snapshot(snapshot)
    assert answer == {"gross": 600, "for": "Zoë"}
    first, second, _ = agent.memory.steps[1:]
    assert "3 rows" in first.observations
    assert "AttributeError" in str(second.error)
