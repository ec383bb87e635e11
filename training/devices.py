"""Which device does the work, and in which precision."""

import logging
import os
import subprocess

import torch

from captioner.errors import OptionError
from captioner.loading import check_device
from training.processes import start_accelerator

log = logging.getLogger(__name__)
_MEND = "https://pytorch.org/get-started/locally has the command that installs another."


def use_device(name: str | None = None) -> torch.device:
    """Choose the device of all that this process trains and scores, and say which. By default, the fastest."""
    fault = None if name is not None and not name.startswith("cuda") else nvidia_fault()
    if fault and name is not None:
        raise OptionError(fault)
    name = "cpu" if fault else name
    wanted = None if name is None else check_device(name)
    if wanted is not None:
        os.environ["ACCELERATE_USE_CPU"] = str(wanted.type == "cpu")
        if wanted.type != "cpu" and int(os.environ.get("WORLD_SIZE", 1)) == 1:  # A launcher deals out the cards itself.
            os.environ["ACCELERATE_TORCH_DEVICE"] = str(wanted)
    device = start_accelerator().device
    if wanted is not None and device.type != wanted.type:
        raise OptionError(f"This process already works on {device}, so it cannot move to {wanted}.")
    log.info("Device: %s.", device_title(device))
    if fault:
        log.warning(fault)
    return device


def device_title(device: torch.device) -> str:
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        return f"{device} ({card.name}, {card.total_memory / 2**30:.0f} GB)"
    return f"cpu (threads: {torch.get_num_threads()})" if device.type == "cpu" else str(device)


def has_bf16(device: torch.device) -> bool:
    """Older NVIDIA cards, such as the T4, have none. A CPU without the instructions is merely slow at it."""
    return device.type != "cuda" or torch.cuda.is_bf16_supported(including_emulation=False)


def nvidia_fault() -> str | None:
    """Why torch cannot use the machine's NVIDIA card. None if it can, or if there is none or the user has hidden it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (card := _nvidia_card()):
        return None
    unused = f"This machine's {card} cannot be used:"
    if torch.version.cuda is None:
        return f"{unused} torch {torch.__version__} is built without CUDA. {_MEND}"
    if not torch.cuda.is_available():
        return (
            f"{unused} torch {torch.__version__} needs a driver for CUDA {torch.version.cuda}. Update NVIDIA's driver, "
            f"or use a torch for the CUDA version that `nvidia-smi` shows. {_MEND}"
        )
    try:
        torch.ones(1, device="cuda").add_(1).item()
    except RuntimeError as error:
        return (
            f"{unused} {str(error).splitlines()[0]}. Builds of torch for CUDA 13 leave out older cards, "
            f"such as the P100 and the GTX 10 series, and those for CUDA 12.6 have them. {_MEND}"
        )
    return None


def _nvidia_card() -> str | None:
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=20).stdout.split("\n")[0]
    except (OSError, subprocess.SubprocessError):
        return None
