"""An unpickler that carries on past an object that fails to load, and knows what held it.

Variables share one pickle memo, so a failure cannot simply be skipped: what the failed variable
loaded first, later ones refer to. This builds on the standard library's pure-Python unpickler,
which is far slower than the C one, and so is used only after that has failed.
"""

import pickle
from collections import defaultdict
from collections.abc import Callable
from typing import Any, ClassVar

from .losses import reason_for

_SINCE_MARK = -1
# How many operands each opcode takes from the stack, to make a new object of them...
_MAKERS = {
    pickle.BINPERSID: 1,
    pickle.FROZENSET: _SINCE_MARK,
    pickle.NEWOBJ: 2,
    pickle.NEWOBJ_EX: 3,
    pickle.REDUCE: 2,
    pickle.STACK_GLOBAL: 2,
    pickle.TUPLE: _SINCE_MARK,
    pickle.TUPLE1: 1,
    pickle.TUPLE2: 2,
    pickle.TUPLE3: 3,
}
# ...or to put them into the object beneath. POP drops the result of setting that object's state.
_FILLERS = {
    pickle.ADDITEMS: _SINCE_MARK,
    pickle.APPEND: 1,
    pickle.APPENDS: _SINCE_MARK,
    pickle.BUILD: 1,
    pickle.POP: 1,
    pickle.SETITEM: 2,
    pickle.SETITEMS: _SINCE_MARK,
}
_ATOMS = (str, bytes, int, float, bool, type(None))

Step = Callable[[Any], None]
# Asked before each step, with the numbers of the pickle and the step. A reason refuses the step.
Gate = Callable[[int, int], str | None]


def _guarded(opcode: bytes, count: int) -> Step:
    step = pickle._Unpickler.dispatch[opcode[0]]
    return lambda unpickler: unpickler.run_step(step, count, fills=opcode in _FILLERS)


class SalvagingUnpickler(pickle._Unpickler):
    dispatch: ClassVar[dict[int, Step]] = pickle._Unpickler.dispatch | {
        opcode[0]: _guarded(opcode, count) for opcode, count in (_MAKERS | _FILLERS).items()
    }
    stack: list[Any]
    metastack: list[list[Any]]

    def __init__(self, file: Any, *, buffers: list[memoryview], gate: Gate) -> None:
        super().__init__(file, buffers=buffers)
        self._gate = gate
        self._pickle_number = self._step_number = 0
        self._faults: dict[int, str] = {}
        self._holders: dict[int, list[object]] = defaultdict(list)
        # Those two go by id(), which is only unique among living objects.
        self._alive: list[object] = []

    def load(self) -> Any:
        self._pickle_number += 1
        return super().load()

    def fault_in(self, value: object) -> str | None:
        """Why `value`, or something that it holds, did not load."""
        return self._faults.get(id(value))

    def run_step(self, step: Step, count: int, *, fills: bool) -> None:
        if count == _SINCE_MARK:
            operands, beneath, depth = self.stack, self.metastack[-1], len(self.metastack) - 1
            height = len(beneath)
        else:
            operands, beneath, depth = self.stack[-count:], self.stack, len(self.metastack)
            height = len(beneath) - count
        parts = [operand for operand in operands if type(operand) not in _ATOMS]
        fault = self._attempt(step, parts + beneath[height - 1 : height] if fills else parts)
        if fault is not None:
            del self.metastack[depth:], beneath[height:]
            self.stack, self.append = beneath, beneath.append
            if not fills:
                self.append(object())
        if self.stack and type(self.stack[-1]) not in _ATOMS:
            self._note(self.stack[-1], parts, fault)

    def _attempt(self, step: Step, inputs: list[object]) -> str | None:
        self._step_number += 1
        refusal = self._gate(self._pickle_number, self._step_number)
        if fault := next(filter(None, map(self.fault_in, inputs)), refusal):
            return fault
        try:
            step(self)
        except BaseException as error:
            return f"loading it failed: {reason_for(error)}"
        return None

    def _note(self, holder: object, parts: list[object], fault: str | None) -> None:
        self._alive += (holder, *parts)
        for part in parts:
            self._holders[id(part)].append(holder)
        # Through a cycle, an object can be held before it turns out to be broken.
        spreading = [holder]
        while fault is not None and spreading:
            key = id(spreading.pop())
            if key not in self._faults:
                self._faults[key] = fault
                spreading += self._holders[key]
