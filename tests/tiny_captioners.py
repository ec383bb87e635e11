"""The tiny captioners of the device check, and what transformers' own search makes of them."""

import peft
import torch
import transformers as tf

from tests import tiny_vlms
from training.device_check import captioners
from training.device_check.captioners import FAMILIES, byte_tokenizer  # noqa: F401


def save(family, folder):
    if family in FAMILIES:
        return captioners.save(family, folder)
    torch.manual_seed(0)
    config, processor = tiny_vlms.BUILDERS[family]()
    return captioners.save_random(tf.AutoModelForImageTextToText.from_config(config), processor, folder)


def generated(folder, photo, prompt, tokens, adapters=None):
    """What transformers' own greedy search writes, as tokens and as text."""
    found = searched(folder, photo, prompt, tokens, adapters)[0]
    return found, tf.AutoTokenizer.from_pretrained(folder).decode(found, skip_special_tokens=True).strip()


def searched(folder, photo, prompt, tokens, adapters=None, beams=1):
    """The tokens that transformers' own search writes, and their log-probabilities."""
    network = tf.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    if adapters is not None:
        peft.PeftModel.from_pretrained(network, adapters)
    options = {"do_sample": False, "num_beams": beams, "output_logits": True, "return_dict_in_generate": True}
    output = network.generate(**inputs(folder, photo, prompt), max_new_tokens=tokens, **options)
    found = output.sequences[0, -len(output.logits) :].tolist()
    rows = output.beam_indices[0].tolist() if beams > 1 else [0] * len(found)
    steps = zip(output.logits, rows, found, strict=True)
    return found, [float(logits[row].log_softmax(-1)[token]) for logits, row, token in steps]


def inputs(folder, photo, prompt):
    if prompt is None:
        return {"pixel_values": tf.AutoImageProcessor.from_pretrained(folder)(photo, return_tensors="pt").pixel_values}
    kind, processor = tf.AutoConfig.from_pretrained(folder).model_type, tf.AutoProcessor.from_pretrained(folder)
    text = {"paligemma": f"<image>{prompt}", "blip-2": prompt}.get(kind, f"USER: <image>\n{prompt} ASSISTANT:")
    if processor.chat_template:
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}
        text = processor.apply_chat_template([turn], add_generation_prompt=True)
    options = {"do_image_splitting": False} if kind in ("idefics3", "smolvlm") else {}
    return processor(text=text, images=[photo], return_tensors="pt", **options)
