"""numpy and pandas objects, saved with the memory that they share still shared."""

import importlib
import mmap
import os
import pickle
from collections.abc import Callable
from typing import Any

from ..loaded import loaded_class
from . import classes
from .container import Mapping
from .losses import NotKeptError

# A smaller array is copied out of the file, and so owns its memory as it did before.
_MAPPED_BYTES = 64 * 1024


def reducer_for(kind: type) -> Callable[[Any], Any] | None:
    if issubclass(kind, loaded_class("numpy.ma", "MaskedArray")):
        return _reduce_masked_array if kind.__name__ == "MaskedArray" else None
    if issubclass(kind, loaded_class("numpy", "ndarray")):
        if classes.pickling_author(kind):
            return None
        return _reduce_array if kind in (_numpy().ndarray, _numpy().memmap) else _reduce_subclass
    if issubclass(kind, loaded_class("pandas.core.internals.managers", "BaseBlockManager")):
        return _reduce_block_manager
    if issubclass(kind, loaded_class("pandas", "Index")):
        return _reduce_index
    if issubclass(kind, loaded_class("pandas._libs.internals", "BlockValuesRefs")):
        return lambda _: (kind, ())
    return None


def _numpy() -> Any:
    return importlib.import_module("numpy")


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _is_contiguous(array: Any) -> bool:
    return bool(array.flags.c_contiguous or array.flags.f_contiguous)


def _origin(array: Any) -> tuple[Any, Any]:
    """The outermost array that `array` is a view of, and whatever lent that one its memory."""
    root = link = array
    while True:
        lender = link.obj if isinstance(link, memoryview) else getattr(link, "base", None)
        if lender is None:
            return root, link
        link = lender
        if isinstance(link, _numpy().ndarray):
            root = link


def _reduce_array(array: Any) -> Any:
    root, lender = _origin(array)
    if root is array and isinstance(lender, mmap.mmap) and not isinstance(lender, Mapping):
        return _reduce_memory_map(array)
    if isinstance(lender, bytearray):
        return _reduce_view(array, lender, _address(_numpy().frombuffer(lender, "u1")))
    if root is not array and _is_contiguous(root):
        return _reduce_view(array, root, _address(root))
    if not array.dtype.isnative and not array.dtype.hasobject:
        # numpy's own pickling would swap the bytes.
        array = array if _is_contiguous(array) else array.copy()
        return _reduce_view(array, bytearray(array.tobytes("A")), _address(array))
    if array.dtype.hasobject or array.nbytes < _MAPPED_BYTES or not _is_contiguous(array):
        make, arguments, state = array.__reduce__()
        return make, arguments, (state, array.flags.writeable), None, None, _set_copy_state
    # Seen as bytes, because datetime arrays offer no buffer of their own.
    memory = pickle.PickleBuffer(_numpy().asarray(array).ravel("K").view("u1"))
    return _reduce_view(array, memory, _address(array))


def _reduce_subclass(array: Any) -> Any:
    """numpy's own pickling would drop its attributes."""
    make, arguments, *rest = _reduce_array(array)
    state = (rest[0] if rest else None, classes.attributes(array))
    return make, arguments, state, None, None, _set_subclass_state


def _reduce_view(array: Any, memory: Any, memory_address: int) -> Any:
    if array.dtype.hasobject and array.dtype != memory.dtype:
        raise NotKeptError("a view of one field of an array of objects")
    offset = _address(array) - memory_address if array.size else 0
    layout = (array.shape, array.dtype, offset, array.strides)
    return _make_view, (type(array), memory, layout, array.flags.writeable)


def _reduce_memory_map(array: Any) -> Any:
    path = getattr(array, "filename", None)
    if path is None or array.mode == "c" or not os.path.exists(path):
        raise NotKeptError("a memory map that cannot be opened again")
    mode = "r" if array.mode == "r" else "r+"
    order = "C" if array.flags.c_contiguous else "F"
    return type(array), (os.fspath(path), array.dtype, mode, array.offset, array.shape, order)


def _reduce_masked_array(array: Any) -> Any:
    options = {"fill_value": array.fill_value, "hard_mask": array.hardmask}
    mask = None if array._mask is _numpy().ma.nomask else array._mask
    # If it owns its memory, its data is a view of itself.
    data = array.data.copy("K") if _origin(array)[0] is array else array.data
    return _make_masked_array, (data, mask, options)


def _reduce_block_manager(manager: Any) -> Any:
    """pandas copies on write, and knows that it must by the references that blocks share."""
    make, arguments, *rest = manager.__reduce_ex__(5)
    state = rest[0] if rest else None
    references = [block.refs for block in manager.blocks]
    return make, arguments, (state, references), None, None, _set_block_manager_state


def _reduce_index(index: Any) -> Any:
    if vars(index).get("_references") is None:
        return NotImplemented
    make, arguments = index.__reduce__()[:2]
    return make, arguments, index._references, None, None, _set_index_references


def _make_view(kind: type, memory: Any, layout: tuple[Any, ...], writeable: bool) -> Any:
    numpy = _numpy()
    shape, dtype, offset, strides = layout
    if dtype.hasobject:
        first = memory.ravel("K")[offset // dtype.itemsize :]
        view = numpy.lib.stride_tricks.as_strided(first, shape, strides)
    else:
        view = numpy.ndarray(shape, dtype, memory, offset, strides)
    if kind is not numpy.ndarray:
        view = view.view(kind)
    if kind is numpy.memmap:
        view.__array_finalize__(memory)
    if not writeable:
        view.flags.writeable = False
    return view


def _make_masked_array(data: Any, mask: Any, options: dict[str, Any]) -> Any:
    masked = importlib.import_module("numpy.ma")
    return masked.MaskedArray(data, masked.nomask if mask is None else mask, **options)


def _set_copy_state(array: Any, state: tuple[Any, bool]) -> None:
    array.__setstate__(state[0])
    if not state[1]:
        array.flags.writeable = False


def _set_subclass_state(array: Any, state: tuple[Any, dict[str, object]]) -> None:
    if state[0]:
        _set_copy_state(array, state[0])
    for name, value in state[1].items():
        vars(array)[name] = value


def _set_block_manager_state(manager: Any, state: tuple[Any, list[Any]]) -> None:
    if state[0] is not None:
        manager.__setstate__(state[0])
    for block, references in zip(manager.blocks, state[1], strict=True):
        block.refs = references
        references.add_reference(block)


def _set_index_references(index: Any, references: Any) -> None:
    index._references = references
    references.add_index_reference(index)
