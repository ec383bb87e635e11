"""How three projects name and arrange the one decoder, and its conversion to `SoftAttentionDecoder`."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from captioner.decoders.soft_attention import SoftAttentionConfig, SoftAttentionDecoder
from captioner.support.errors import ModelError

_OURS = ("key", "query", "energy", "gate", "lstm", "logits")
_SHARED = {"embedding": "embedding", "init_h": "initial_hidden", "init_c": "initial_cell"}


@dataclasses.dataclass(frozen=True)
class Layout:
    name: str
    project: str
    layers: tuple[str, ...]  # its names for `_OURS`
    encoders: Mapping[int, str]  # by the width of their cells
    beam_width: int
    tutorial: bool = False  # sgrvinod's arithmetic, preprocessing and word map, in place of Wong's


_VGG, _RESNET = "timm/vgg19.tv_in1k", "timm/resnet101.tv_in1k"
LAYOUTS = (
    Layout(
        "wong",
        "Wong's Show-Attend-and-Tell",
        ("attention.W", "attention.U", "attention.v", "f_beta", "lstm", "deep_output"),
        {512: _VGG, 2048: "timm/resnet152.tv_in1k"},
        beam_width=3,
    ),
    Layout(
        "mercado",
        "Mercado's Show_Attend_Tell",
        (
            *("attention.encoder_proj", "attention.decoder_proj", "attention.final_proj"),
            *("attention_gate_layer", "lstm", "output_layer"),
        ),
        {512: _VGG, 2048: _RESNET},
        beam_width=5,
    ),
    Layout(
        "sgrvinod",
        "sgrvinod's tutorial",
        ("attention.encoder_att", "attention.decoder_att", "attention.full_att", "f_beta", "decode_step", "fc"),
        {2048: _RESNET},
        beam_width=5,
        tutorial=True,
    ),
)


def recognise(tensors: Mapping[str, Tensor]) -> tuple[Layout, dict[str, Tensor]]:
    """The layout, and the decoder's tensors under our layers' names."""
    for prefix in ("", "decoder."):
        for layout in LAYOUTS:
            if f"{prefix}{layout.layers[0]}.weight" in tensors:
                renamed = _renamed(layout, _beside_the_encoder(tensors, prefix))
                _check_gate(layout, renamed)
                return layout, renamed
    projects = ", ".join(layout.project for layout in LAYOUTS)
    raise ModelError(f"Its {len(tensors)} tensors fit none of the known layouts: {projects}.")


def convert_decoder(layout: Layout, tensors: Mapping[str, Tensor], rows: Sequence[int]) -> SoftAttentionDecoder:
    """`rows` has their id for each of our tokens."""
    weights = dict(tensors)
    try:
        weights.pop("energy.bias", None)  # Softmax cancels it.
        weights["embedding.weight"] = weights["embedding.weight"][list(rows)]
        for part in ("weight", "bias"):
            weights[f"word_{part}"] = weights.pop(f"logits.{part}")[list(rows)]
        config = SoftAttentionConfig(
            embedding=weights["embedding.weight"].shape[1],
            hidden=weights["query.weight"].shape[1],
            attention=len(weights["query.weight"]),
            gate="vector",
            output="linear",
            energy_function="relu" if layout.tutorial else "tanh",
            initial_function="none" if layout.tutorial else "tanh",
        )
        with torch.device("meta"):
            decoder = SoftAttentionDecoder(config, weights["key.weight"].shape[1], len(rows))
        decoder.load_state_dict(weights, assign=True)
    except (KeyError, IndexError, RuntimeError) as error:
        detail = " ".join(str(error).split())[:300]
        raise ModelError(f"It resembles {layout.project}, but its tensors do not fit together: {detail}") from error
    return decoder.eval()


def _beside_the_encoder(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The decoder's, and the weights of any third network, for which `_renamed` will find no place."""
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in tensors.items()
        if name.startswith(prefix) or (name.endswith(".weight") and not name.startswith("encoder."))
    }


def _check_gate(layout: Layout, tensors: Mapping[str, Tensor]) -> None:
    """Code that leaves the gate out still saves its layer, as torch drew it: within ±1/√inputs."""

    def has_learned(layer: str) -> bool:
        weight = tensors.get(f"{layer}.weight")
        return weight is not None and bool((weight.abs() * math.sqrt(weight.shape[-1]) > 1.001).any())

    if has_learned("query") and not has_learned("gate"):
        raise ModelError(f"It resembles {layout.project}, but its gate was never trained, so its code had none.")


def _renamed(layout: Layout, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    names, renamed = _SHARED | dict(zip(layout.layers, _OURS, strict=True)), {}
    if missing := names.keys() - {name.rpartition(".")[0] for name, tensor in tensors.items() if tensor.ndim == 2}:
        raise ModelError(f"It resembles {layout.project}, but lacks the layer {min(missing)}.")
    for name, tensor in tensors.items():
        layer, _, part = name.rpartition(".")
        if layer not in names or (layer == "embedding" and part != "weight"):
            raise ModelError(f"It resembles {layout.project}, but has {name[:80]!r} too, so its code was changed.")
        if not tensor.isfinite().all():
            raise ModelError(f"Its {name} holds values that are not finite.")
        renamed[f"{names[layer]}.{part}"] = tensor.float().contiguous()
    return renamed
