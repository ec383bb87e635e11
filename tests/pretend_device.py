"""A device that is the CPU underneath, but that refuses what a GPU refuses. It says nothing about speed or rounding."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("ipu", 0)  # Any name that torch knows will do, if no code treats it apart.
_CPU = torch.device("cpu")


class WrongDevice(AssertionError):
    pass


def is_there(tensor):
    """The mark is on the memory, which views and parameters share."""
    return getattr(tensor.untyped_storage(), "is_there", False)


def _marked(tensor):
    tensor.untyped_storage().is_there = True
    return tensor


def _tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor) and not leaf.is_meta]


def _names_it(value):
    return isinstance(value, str | torch.device) and str(value).startswith(DEVICE.type)


class PretendDevice(TorchFunctionMode):
    """It holds in the thread that enters it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name == "__get__":
            field = function.__self__.__name__
            if field in ("device", "is_cpu") and is_there(args[0]):
                return DEVICE if field == "device" else False
            return function(*args)
        if name in ("device", "_parse_to", "__set__", "_has_compatible_shallow_copy_type", "copy_"):
            return function(*args, **kwargs)
        if name in ("to", "cpu"):
            return self._moved(function, args, kwargs)
        tensors = _tensors((args, kwargs))
        if kwargs.get("device") is not None:
            goes_there = _names_it(kwargs["device"])
            made = function(*args, **kwargs | {"device": _CPU} if goes_there else kwargs)
            if not isinstance(made, Tensor) or is_there(made) == goes_there:
                return made
            return _marked(made.clone()) if goes_there else made.clone()
        if not any(map(is_there, tensors)):
            return function(*args, **kwargs)
        self._check(name, args, tensors)
        result = function(*args, **kwargs)
        for tensor in _tensors(result):
            _marked(tensor)
        return result

    def _moved(self, function, args, kwargs):
        tensor, given = args[0], [*args[1:], *kwargs.values()]
        places = [value for value in given if isinstance(value, str | torch.device | Tensor)]
        goes_there = is_there(tensor) and function is not Tensor.cpu
        if places:
            goes_there = is_there(places[0]) if isinstance(places[0], Tensor) else _names_it(places[0])
        args, kwargs = tree_map(lambda value: _CPU if _names_it(value) else value, (args, kwargs))
        moved = function(*args, **kwargs)
        if goes_there != is_there(moved):
            moved = moved.clone()
        return _marked(moved) if goes_there else moved

    def _check(self, name, args, tensors):
        """A single number may come from the CPU, and so may an index."""
        if name in ("numpy", "__array__"):
            raise WrongDevice("A tensor on the device was turned into NumPy.")
        if name in ("__getitem__", "__setitem__"):
            if not is_there(args[0]) and any(map(is_there, _tensors(args[1]))):
                raise WrongDevice("A tensor on the CPU was indexed from the device.")
            tensors = _tensors((args[0], args[2:])) if _tensors(args[1]) else []  # Without such an index, it copies.
        if len({is_there(tensor) for tensor in tensors if tensor.ndim}) > 1:
            raise WrongDevice(f"{name} got tensors from both the CPU and the device.")
