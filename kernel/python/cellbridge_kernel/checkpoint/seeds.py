"""New seeds for a fork that must not repeat its parent's random numbers."""

import random
import sys
from collections.abc import Iterable
from typing import Any


def renew(variables: Iterable[Any]) -> None:
    """Seed the libraries' own generators, and those that are variables, from the system."""
    random.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.seed()
    for value in variables:
        kind = type(value)
        if kind is random.Random or (torch and kind is torch.Generator):
            value.seed()
        elif numpy_random and kind is numpy_random.Generator:
            value.bit_generator.state = type(value.bit_generator)().state
        elif numpy_random and kind is numpy_random.RandomState:
            algorithm = getattr(numpy_random, value.get_state(legacy=False)["bit_generator"])
            value.set_state(numpy_random.RandomState(algorithm()).get_state(legacy=False))
