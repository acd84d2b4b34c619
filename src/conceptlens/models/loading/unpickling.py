"""Reads a file of `torch.save` whatever it holds, without importing or calling anything that it names.

A pickle runs code by naming a class or function and calling it. Here each name is answered with a new, empty
stand-in class. Only the names of tensors and plain containers are answered by functions of this module.
"""

import pickle
import sys
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor, nn

#: From a class's full name to the class to use for it, or to None for a stand-in.
Substitute = Callable[[str], type | None]

_STORAGE_TYPES = {
    "torch.FloatStorage": torch.float32,
    "torch.DoubleStorage": torch.float64,
    "torch.HalfStorage": torch.float16,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.LongStorage": torch.int64,
    "torch.IntStorage": torch.int32,
    "torch.ShortStorage": torch.int16,
    "torch.CharStorage": torch.int8,
    "torch.ByteStorage": torch.uint8,
    "torch.BoolStorage": torch.bool,
    "torch.ComplexFloatStorage": torch.complex64,
    "torch.ComplexDoubleStorage": torch.complex128,
    "torch.QInt8Storage": torch.int8,
    "torch.QUInt8Storage": torch.uint8,
    "torch.QInt32Storage": torch.int32,
    "torch.storage.UntypedStorage": torch.uint8,
}


class StandIn(dict[Any, Any]):
    """In place of any other object. It keeps what the file gives it, and does nothing with that.

    It is a dict because the original may be one, and may have the weights among its items.
    """

    name = ""  # of the original class or function, with its module
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any, **_: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *_: Any) -> "StandIn":
        return self

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __eq__(self, other: object) -> bool:
        return self is other

    def _ignore(self, _: Any) -> None:
        """The items of what was a list or a set."""

    append = extend = add = _ignore


def _tensor(storage: Tensor, offset: int, size: Any, stride: Any, *_: Any) -> Tensor:
    return storage.as_strided(size, stride, offset)  # torch checks the bounds


def _parameter(values: Any, *_: Any) -> Any:
    return nn.Parameter(values, requires_grad=False) if isinstance(values, Tensor) else values


_BUILDERS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    # A subclass of Tensor, or a tensor with attributes. `build` is one of these functions, or a stand-in.
    "torch._tensor._rebuild_from_type_v2": lambda build, _kind, arguments, _state: build(*arguments),
    "torch.Size": tuple,
    "collections.OrderedDict": OrderedDict,
    "builtins.set": set,
    "__builtin__.set": set,
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], substitute: Substitute, storages: "_Storages") -> None:
        super().__init__(file, encoding="latin1")
        self._substitute, self._storages = substitute, storages

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module}.{name}"
        if build := _BUILDERS.get(full_name):
            # A new function each time, because a pickle can set attributes on whatever it is given.
            return lambda *arguments: build(*arguments)
        return self._substitute(full_name) or type("StandIn", (StandIn,), {"name": full_name})

    def persistent_load(self, saved_id: Any) -> Any:
        if saved_id[0] == "module":  # the format before PyTorch 1.6 notes the source of each module's class
            return saved_id[1]
        _, kind, key, _device, length = saved_id[:5]
        return self._storages.reserve(key, _STORAGE_TYPES[kind.name], length)


class _Storages:
    """The memory behind the tensors. The pickle states its sizes, and the values follow it in the file."""

    def __init__(self, file_size: int) -> None:
        self.by_key: dict[str, Tensor] = {}
        # Weights compress badly, also where the file was packed anew.
        self._bytes_left = 16 * file_size

    def reserve(self, key: str, dtype: torch.dtype, length: int) -> Tensor:
        if key not in self.by_key:
            self._bytes_left -= length * dtype.itemsize
            if self._bytes_left < 0:
                raise pickle.UnpicklingError("it declares more values than it holds")
            self.by_key[key] = torch.empty(length, dtype=dtype)
        return self.by_key[key].detach()  # another object, which the pickle may change

    def fill(self, key: str, file: Any) -> None:
        memory = self.by_key.pop(key).view(torch.uint8).numpy()
        if len(memory) and file.readinto(memory) != len(memory):
            raise EOFError("it is cut short")


def load(path: Path, substitute: Substitute = lambda _: None) -> Any:
    storages = _Storages(path.stat().st_size)
    with path.open("rb") as file:
        is_archive = file.peek(2).startswith(b"PK")
        return (_load_archive if is_archive else _load_sequence)(file, substitute, storages)


def _load_archive(file: IO[bytes], substitute: Substitute, storages: _Storages) -> Any:
    """A zip file with the pickle and one entry for each storage, all in one folder."""
    with zipfile.ZipFile(file) as archive:
        entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
        if "byteorder" in entries and archive.read(entries["byteorder"]) != sys.byteorder.encode():
            raise pickle.UnpicklingError("it was saved on a machine with another byte order")
        with archive.open(entries["data.pkl"]) as pickled:
            content = _Unpickler(pickled, substitute, storages).load()
        for key in list(storages.by_key):
            with archive.open(entries[f"data/{key}"]) as values:
                storages.fill(key, values)
    return content


def _load_sequence(file: IO[bytes], substitute: Substitute, storages: _Storages) -> Any:
    """The format before PyTorch 1.6: five pickles, and then each storage after eight bytes for its length."""

    def next_pickle() -> Any:
        return _Unpickler(file, substitute, storages).load()

    if next_pickle() != torch.serialization.MAGIC_NUMBER:
        raise pickle.UnpicklingError("it is a pickle, but was not written by torch.save")
    _version, _system, content, keys = (next_pickle() for _ in range(4))
    for key in keys:
        file.read(8)
        storages.fill(key, file)
    if storages.by_key:
        raise EOFError("it is cut short")
    return content
