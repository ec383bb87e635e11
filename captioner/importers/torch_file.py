"""The tensors in a file that `torch.save` wrote, in its zip format or the one from before 1.6, with nothing run.

`torch.load` either refuses pickled modules or runs what the file names. Here each name on a fixed list becomes an inert
stand-in, any other is refused, and a tensor is only a note of where its bytes lie until the pickle has been read.
"""

import dataclasses
import math
import pickle
import re
import struct
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

from captioner.support.errors import ModelError

_OLD_MAGIC = 0x1950A86A20F9469CFC6C
_MOST_OBJECTS, _DEEPEST = 100_000, 16
_MISTAKES = {  # by how the file begins
    rb"version https://git-lfs": " It is a Git LFS pointer: run `git lfs pull` to get the weights.",
    rb"<[!h]": " It is a web page, as a failed download leaves.",
    rb'\{\s*"': " It is JSON. The word map goes after --words.",
    rb'.{8}\{"': " It is a safetensors file, which none of the three projects writes.",
}
_DTYPES = {"Float": torch.float32, "Double": torch.float64, "Half": torch.float16, "BFloat16": torch.bfloat16}
_DTYPES |= {"Long": torch.int64, "Int": torch.int32, "Byte": torch.uint8, "Bool": torch.bool}
_STORAGES = {f"{home}.{kind}Storage": dtype for kind, dtype in _DTYPES.items() for home in ("torch", "torch.cuda")}
_TABLES = {"collections.OrderedDict", "collections.defaultdict", "builtins.dict", "__builtin__.dict"}
_TENSORS = {"torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2"}
_PARAMETERS = {"torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state"}
_PARAMETERS |= {"torch.nn.parameter.Parameter"}
_MODULES = {
    "activation": ("ReLU", "Sigmoid", "Softmax"),
    "batchnorm": ("BatchNorm2d",),
    "container": ("Sequential",),
    "conv": ("Conv2d",),
    "dropout": ("Dropout",),
    "linear": ("Linear",),
    "pooling": ("AdaptiveAvgPool2d", "MaxPool2d"),
    "rnn": ("LSTMCell",),
    "sparse": ("Embedding",),
}
_INERT = {
    *(f"torch.nn.modules.{module}.{name}" for module, names in _MODULES.items() for name in names),
    *(f"{home}.{name}" for home in ("models", "__main__") for name in ("Attention", "DecoderWithAttention", "Encoder")),
    *("torchvision.models.resnet.Bottleneck", "torchvision.models.resnet.BasicBlock", "torch.optim.adam.Adam"),
    *("torch.nn.backends.thnn._get_thnn_function_backend", "builtins.set", "__builtin__.set"),
    # A score that is one of NumPy's numbers.
    *("numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar", "numpy.dtype", "_codecs.encode"),
}


class _Object:
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Table(dict):
    def __init__(self, pairs: Any = None) -> None:
        super().__init__(pairs if isinstance(pairs, list) else ())

    def __setstate__(self, state: Any) -> None:
        pass


@dataclasses.dataclass(eq=False)
class _View(_Object):
    key: str  # of its storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Reader(pickle._Unpickler):  # The C version reserves as much memory as a file's memo numbers ask for.
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.dtypes: dict[str, torch.dtype] = {}  # by storage

    def find_class(self, module: str, name: str) -> Any:
        """Each answer is a new object or cannot be changed, since a pickle may set attributes on what it is given."""
        full = f"{module}.{name}"
        if full in _STORAGES:
            return full
        if full in _TENSORS:
            return lambda key, offset, shape, strides, *rest: _View(key, offset, shape, strides)
        if full in _PARAMETERS:
            return lambda tensor, *rest: tensor
        if full in _TABLES or full in _INERT:
            return type("StandIn", (_Table if full in _TABLES else _Object,), {})
        raise ModelError(f"It names {full[:80]!r}, which no known layout has. Nothing in it was run.")

    def persistent_load(self, reference: Any) -> Any:
        if reference[0] == "module":  # The old format adds a class's source code, which is ignored.
            return reference[1]
        _, kind, key, _, _, *part_of = reference
        if any(part_of) or not isinstance(key, str):
            raise ValueError("a storage is a part of another")
        self.dtypes[key] = _STORAGES[kind]
        return key


def read_tensors(path: Path) -> dict[str, Tensor]:
    """By dotted name, as in a state dict, through dicts and modules alike. Optimisers are left out."""
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == b"PK"
            file.seek(0)
            root, storage = (_open_zip if zipped else _open_old)(file, path.stat().st_size)
            tensors, room = {}, path.stat().st_size
            for name, view in _views(root):
                # Many views of one storage could otherwise ask for far more memory than the file is long.
                if (room := room - math.prod(map(int, view.shape))) < 0:
                    raise ValueError("its tensors are larger than the file")
                tensors[name] = storage(view.key).as_strided(view.shape, view.strides, view.offset).clone()
            return tensors
    except ModelError:
        raise
    except OSError as error:
        raise ModelError(f"It cannot be read: {error.strerror or error}.") from error
    except Exception as error:  # A damaged pickle raises nearly every built-in type.
        raise ModelError(f"It is cut off, damaged, or no file that PyTorch saved.{_hint(path)}") from error


def _hint(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(64)
    return next((hint for begins, hint in _MISTAKES.items() if re.match(begins, start, re.DOTALL)), "")


def _open_zip(file: IO[bytes], size: int) -> tuple[Any, Callable[[str], Tensor]]:
    archive = zipfile.ZipFile(file)
    if sum(entry.file_size for entry in archive.infolist()) > 4 * size:
        raise ValueError("it unpacks to far more than weights would")
    main = next((name for name in archive.namelist() if name.endswith("/data.pkl")), None)
    if main is None:
        raise ModelError("It is a zip archive that PyTorch did not write. Unpack it, and give the checkpoint inside.")
    reader = _Reader(archive.open(main))

    def storage(key: str) -> Tensor:
        return _numbers(archive.read(f"{main.removesuffix('.pkl')}/{key}"), reader.dtypes[key])

    return reader.load(), storage


def _open_old(file: IO[bytes], size: int) -> tuple[Any, Callable[[str], Tensor]]:
    """Three pickles of header, the object, the storages' keys, and then each storage after its length."""
    if not file.read(2).startswith(pickle.PROTO) or _Reader(file).load() != _OLD_MAGIC:
        raise ValueError("no magic number")
    for _ in range(2):
        _Reader(file).load()
    reader, places = _Reader(file), {}
    root = reader.load()
    for key in _Reader(file).load():
        length = struct.unpack("<Q", file.read(8))[0] * reader.dtypes[key].itemsize
        places[key] = file.tell(), length
        if file.seek(length, 1) > size:
            raise ValueError("cut off")

    def storage(key: str) -> Tensor:
        file.seek(places[key][0])
        return _numbers(file.read(places[key][1]), reader.dtypes[key])

    return root, storage


def _numbers(data: bytes, dtype: torch.dtype) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=dtype)


def _views(root: Any) -> Iterator[tuple[str, _View]]:
    entries: list[tuple[tuple[str, ...], Any]] = [((), root)]
    for path, value in entries:  # The list grows as we go.
        if len(entries) > _MOST_OBJECTS or len(path) > _DEEPEST:
            raise ValueError("it loops")
        if isinstance(value, _View):
            yield ".".join(path), value
        elif isinstance(value, _Object) and isinstance(value.state, dict):
            entries += [(path, value.state.get(part)) for part in ("_parameters", "_buffers", "_modules")]
        elif isinstance(value, dict):
            keys = [key for key in value if isinstance(key, str) and "optimizer" not in key]
            entries += [((*path, key), value[key]) for key in keys]
