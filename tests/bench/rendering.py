"""What it costs to render a finished cell for a model."""

import base64
import io
import statistics

from PIL import Image

import ours
from measure import Bound, Row, medians_in_turns, samples_ms

CELLS = {
    "`1+1`": "1+1",
    "100,000 lines": "for n in range(100_000): print(n)",
    "a styled table of 100 rows": "import pandas; pandas.DataFrame({'a': range(100)}).style",
    "a matplotlib chart": "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()",
}
LARGE_IMAGE = "import PIL.Image; PIL.Image.radial_gradient('L').resize((7879, 5877)).convert('RGB')"


def rows():
    with ours.bridge() as bridge, bridge.create() as sandbox:

        def renderer(execution):
            path = f"/executions/{execution.events[0]['id']}/rendering"
            return lambda: sandbox.request("GET", path).expect(200)

        for name, code in CELLS.items():
            taken = samples_ms(renderer(sandbox.run(code)), 21)
            yield Bound(f"render {name}", statistics.median(taken), None, "ms")

        execution = sandbox.run(LARGE_IMAGE)

        def with_pillow():
            image = Image.open(io.BytesIO(base64.b64decode(execution.main["png"])))
            image.thumbnail((1568, 1568))
            image.save(io.BytesIO(), "PNG")

        mine, theirs = medians_in_turns([renderer(execution), with_pillow], 3)
        yield Row("scale a 7879 x 5877 PNG", mine, "Pillow's `thumbnail`", theirs)
