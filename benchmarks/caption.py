"""A whole caption from a JPEG's bytes, against a plain forward pass of its encoder, and against BLIP's architecture."""

from typing import Any

import timm
import torch
import transformers

import captioner
from benchmarks.timing import jpegs, report, side_by_side
from captioner.encoders import siglip


@torch.no_grad()
def main() -> None:
    model, photos = captioner.load("enhanced"), list(jpegs(16))
    plain: Any = timm.create_model(f"hf-hub:{model.encoder.config.name}", pretrained=True).eval()
    pixels = torch.randn(1, 3, 224, 224)
    report(
        side_by_side(
            {
                "A plain forward pass of the encoder": lambda _: plain.forward_features(pixels),
                "enhanced, beam 5": lambda at: model.caption(photos[at], 5),
                "enhanced, beam 20": lambda at: model.caption(photos[at], 20),
            }
        )
    )

    named, tower = captioner.load("m2-open"), transformers.SiglipVisionModel.from_pretrained(siglip.BASE.name).eval()
    works = {
        "A plain fp32 pass of SigLIP's image tower": lambda _: tower(pixels),
        f"m2-open, its encoder in {siglip.working_dtype(named.encoder.device)}": lambda at: named.caption(photos[at]),
    }
    report(side_by_side(works))

    # BLIP-base as published: ViT-B/16 at 384 pixels, and 12 layers of text. Random weights take just as long.
    config = transformers.BlipConfig(text_config={"num_attention_heads": 12}, vision_config={"image_size": 384})
    blip, large = transformers.BlipForConditionalGeneration(config).eval(), torch.randn(1, 3, 384, 384)
    lengths = [len(caption.words) + 1 for caption in model.caption_many(photos, 5)]

    def with_blip(at: int) -> None:
        blip.generate(large, num_beams=5, min_new_tokens=lengths[at], max_new_tokens=lengths[at])

    works = {
        "enhanced, beam 5": lambda at: model.caption(photos[at], 5),
        "BLIP-base, beam 5, as many tokens": with_blip,
    }
    report(side_by_side(works, 5))


if __name__ == "__main__":
    main()
