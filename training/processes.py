"""What changes when a launcher starts several processes: they share the work, and only the first one speaks."""

import atexit
import datetime
import functools
import logging
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from accelerate import Accelerator, InitProcessGroupKwargs, PartialState
from accelerate.utils import gather_object

from captioner.support.progress import Bar

T = TypeVar("T")
R = TypeVar("R")
_PATIENCE = datetime.timedelta(hours=6)  # One machine may download and encode for hours while the others wait.


def start_accelerator() -> Accelerator:
    """CUDA, MPS or the CPU. The recipe decides the precision, and not the launcher."""
    # Without a GPU, Accelerate joins a launcher's processes only if it is told to use the CPU.
    on_cpus = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not (torch.cuda.is_available() or torch.xpu.is_available())
    accelerator = Accelerator(
        cpu=on_cpus, mixed_precision="no", kwargs_handlers=[InitProcessGroupKwargs(timeout=_PATIENCE)]
    )
    if accelerator.num_processes > 1:
        _end_group_at_exit()
    if not accelerator.is_main_process:
        logging.getLogger("training").setLevel(logging.ERROR)
    return accelerator


@functools.cache
def _end_group_at_exit() -> None:
    """Else its threads may outlive Python, and abort a run that has ended well."""
    atexit.register(PartialState().destroy_process_group)


def share_out(work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
    """Each item's result, in order, in every process. Unlike a padded sampler, this works on no item twice."""
    count, index = PartialState().num_processes, PartialState().process_index
    shares = gather_object([work(items[index::count])])
    return [shares[at % count][at // count] for at in range(len(items))]


def progress_bar(title: str, total: int, unit: str, done: int = 0) -> Bar:
    """Shown by the first process, if there is anything to do."""
    hidden = not total or not PartialState().is_main_process
    return Bar(desc=title, total=total, unit=unit, initial=done, leave=False, disable=hidden)
