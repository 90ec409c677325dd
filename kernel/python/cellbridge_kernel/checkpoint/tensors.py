"""torch's tensors. The names of the `_make_*` and `_set_*` functions are part of the format."""

import ctypes
import importlib
import pickle
from collections.abc import Callable
from typing import Any

from ..loaded import loaded_class
from .losses import NotKeptError


def reducer_for(kind: type) -> Callable[[Any], Any] | None:
    if kind in (loaded_class("torch", "Tensor"), loaded_class("torch.nn", "Parameter")):
        return _reduce_tensor
    if kind is loaded_class("torch", "UntypedStorage"):
        return _reduce_storage
    return None


def _reduce_tensor(tensor: Any) -> Any:
    """torch's own pickling would drop the gradient, and give each view a copy of the memory."""
    if tensor.grad_fn is not None:
        raise NotKeptError("a tensor that is part of an autograd graph")
    if tensor._backward_hooks:
        raise NotKeptError("a tensor with a hook")
    is_unusual = tensor.is_quantized or tensor.is_nested or tensor.is_conj() or tensor.is_neg()
    if is_unusual or not tensor.is_cpu or str(tensor.layout) != "torch.strided":
        return NotImplemented
    layout = (tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())
    arguments = (type(tensor), tensor.dtype, layout, tensor.requires_grad)
    return _make_tensor, arguments, (vars(tensor), tensor.grad), None, None, _set_tensor


def _reduce_storage(storage: Any) -> Any:
    if storage.device.type != "cpu":
        return NotImplemented
    content = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
    return _make_storage, (pickle.PickleBuffer(content),)


def _make_storage(content: memoryview) -> Any:
    storage = importlib.import_module("torch").UntypedStorage(len(content))
    if content:
        source = (ctypes.c_char * len(content)).from_buffer(content)
        ctypes.memmove(storage.data_ptr(), source, len(content))
    return storage


def _make_tensor(kind: Any, dtype: Any, layout: tuple[Any, ...], requires_grad: bool) -> Any:
    tensor = importlib.import_module("torch").empty(0, dtype=dtype).set_(*layout)
    return tensor.as_subclass(kind).requires_grad_(requires_grad)


def _set_tensor(tensor: Any, state: tuple[dict[str, Any], Any]) -> None:
    vars(tensor).update(state[0])
    tensor.grad = state[1]
