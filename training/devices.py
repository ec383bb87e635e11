"""Which device does the work, and in which precision."""

import logging
import os
import re
import subprocess
from typing import NamedTuple

import torch

from captioner.models.loading import check_device
from captioner.support.errors import OptionError
from training.processes import start_accelerator

log = logging.getLogger(__name__)


class _Card(NamedTuple):
    name: str
    driver: int
    capability: float | None


class _Build(NamedTuple):
    cuda: str
    oldest_driver: int
    oldest_card: float  # as a compute capability
    too_new_card: float


_BUILDS = (_Build("13.0", 580, 7.5, float("inf")), _Build("12.6", 525, 5.0, 10.0))  # The newer is preferred.


def use_device(name: str | None = None) -> torch.device:
    """Choose the device of all that this process trains and scores, and say which. By default, the fastest."""
    launched, fault = int(os.environ.get("WORLD_SIZE", 1)) > 1, None
    if asked := re.fullmatch(r"cuda(?::(\d+))?", "cuda" if name is None else name):
        cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if launched:  # Accelerate deals out the cards in this way, whichever is named.
            index = int(os.environ.get("LOCAL_RANK", 0)) % max(cards, 1)
        else:
            index = int(asked[1]) if asked[1] else torch.cuda.current_device() if cards else 0
        fault = nvidia_fault(index)
        # One process on the CPU would leave the others waiting on their cards.
        if fault and (name is not None or (launched and cards)):
            raise OptionError(fault)
        name = "cpu" if fault else name and f"cuda:{index}"
    wanted = None if name is None else check_device(name)
    if wanted is not None:
        os.environ["ACCELERATE_USE_CPU"] = str(wanted.type == "cpu")
        if wanted.type != "cpu" and not launched:
            os.environ["ACCELERATE_TORCH_DEVICE"] = str(wanted)
    device = start_accelerator().device
    if wanted is not None and device.type != wanted.type:
        raise OptionError(f"This process already works on {device}, so it cannot move to {wanted}.")
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)  # Else pinned memory and the test for bf16 go to card 0.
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


def nvidia_fault(index: int = 0) -> str | None:
    """Why torch cannot use that NVIDIA card. None if it can, or if there is none or the user has hidden it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (card := _nvidia_card(index)):
        return None
    if torch.version.cuda is None:
        cause = f"torch {torch.__version__} is built without CUDA. {_remedy(card)}"
    elif not torch.cuda.is_available():
        cause = f"torch {torch.__version__} needs a driver for CUDA {torch.version.cuda}. {_remedy(card)}"
    elif index >= torch.cuda.device_count():
        return None
    else:
        try:
            torch.ones(1, device=f"cuda:{index}").add_(1).item()
            return None
        except RuntimeError as error:
            seen = torch.cuda.get_device_properties(index)  # CUDA may number unlike cards otherwise than nvidia-smi.
            card = card._replace(name=seen.name, capability=seen.major + seen.minor / 10)
            cause = f"{str(error).splitlines()[0]}."
            if "no kernel image" in cause:  # No other build helps a card that is full or taken.
                cause += f" {_remedy(card)}"
    return f"This machine's {card.name} cannot be used: {cause}"


def _remedy(card: _Card) -> str:
    if card.capability is None:
        return "Update NVIDIA's driver, which does not say what the card can run."
    builds = [build for build in _BUILDS if build.oldest_card <= card.capability < build.too_new_card]
    if not builds:
        return f"No build of torch runs on its compute capability, {card.capability:.1f}."
    if card.capability < _BUILDS[0].oldest_card and "KAGGLE_KERNEL_RUN_TYPE" in os.environ:
        return "Choose the T4 in the notebook's settings."
    build = next((build for build in builds if card.driver >= build.oldest_driver), builds[0])
    steps = []
    if card.driver < build.oldest_driver:
        steps.append(f"Update NVIDIA's driver from {card.driver} to {build.oldest_driver} or later.")
    if torch.version.cuda != build.cuda:
        steps.append(
            f"The build for CUDA {build.cuda} suits this card: run `pip uninstall torch torchvision`, then `pip "
            f"install torch torchvision --index-url https://download.pytorch.org/whl/cu{build.cuda.replace('.', '')}`."
        )
    return " ".join(steps) or "The driver and the build suit this card, so check CUDA_VISIBLE_DEVICES, or restart."


def _nvidia_card(index: int) -> _Card | None:
    """The card that is torch's `index`, or else the first. Asking nvidia-smi opens no context on any."""
    # An old driver refuses a query that names compute_cap.
    rows = _query("uuid,name,driver_version,compute_cap") or _query("uuid,name,driver_version")
    if not rows:
        return None
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").replace(" ", "").split(",")
    wanted = visible[index] if index < len(visible) and visible[index] else str(index)
    matches = (row for at, row in enumerate(rows) if wanted == str(at) or row[0].startswith(wanted))
    _, name, driver, *capability = next(matches, rows[0])
    known = capability and re.fullmatch(r"\d+\.\d", capability[0])
    return _Card(name, int(driver.partition(".")[0]), float(capability[0]) if known else None)


def _query(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=20).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [line.split(", ") for line in printed.splitlines() if re.match(r"[^,]+, [^,]+, \d+\.", line)]
