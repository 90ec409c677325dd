"""This process's environment variables."""

import os


def raw() -> dict[bytes, bytes]:
    # Decoding every variable would cost a new kernel a hundred pages of its zygote's.
    values: dict[bytes, bytes] = vars(os.environb)["_data"]
    return values


def changed_since(earlier: dict[bytes, bytes]) -> set[str]:
    """`earlier` is a copy of what `raw` gave."""
    # Comparing is far cheaper, and a first cell's import does this.
    differences = () if raw() == earlier else raw().items() ^ earlier.items()
    return {os.fsdecode(name) for name, _ in differences}


def change(values: dict[str, str | None]) -> None:
    """None removes a variable."""
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
