"""A tiny random model of a few of the Hub's families, as transformers saves it, with tokens that are word parts."""

from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from tokenizers import decoders, models, pre_tokenizers, trainers

tf: Any = transformers  # Its configurations take any keyword.
FAMILIES = ("idefics3", "llava", "git", "blip", "vit-gpt2")
_TEXT = "A cat and a Cat on the red bus. The dog, a fish and two dogs on a mat. fish fish cat"
_SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_VISION = _SIZES | {"image_size": 32, "patch_size": 8}
_TEMPLATE = (
    "User:{% for part in messages[0].content %}{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}"
    "<end_of_utterance>\nAssistant:"
)


def byte_tokenizer() -> Any:
    """ "catfish" takes two of its tokens, of which the first is "cat"."""
    inner = tokenizers.Tokenizer(models.BPE())
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    marks = ["<pad>", "<s>", "<end_of_utterance>", "<image>", "<fake_token_around_image>", "<global-img>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    inner.train_from_iterator([_TEXT], trainers.BpeTrainer(special_tokens=marks, initial_alphabet=alphabet))
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=inner, pad_token=marks[0], bos_token=marks[1], eos_token=marks[2]
    )


def piece_tokenizer() -> Any:
    words = "[PAD] [CLS] [SEP] [UNK] [MASK] a cat ##fish ##s and on the red bus dog two mat . ,".split()  # noqa: SIM905
    return tf.BertTokenizer({word: at for at, word in enumerate(words)})


def build(family: str) -> tuple[Any, Any]:
    """The network and its processor."""
    tokenizer = piece_tokenizer() if family in ("git", "blip") else byte_tokenizer()
    marks = {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    text, square = _SIZES | marks, {"height": 32, "width": 32}
    llama = text | {"model_type": "llama", "num_key_value_heads": 2}
    clip = tf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=square)
    if family == "idefics3":
        config = tf.Idefics3Config(
            vision_config=_VISION | {"patch_size": 4}, text_config=llama, image_token_id=3, pad_token_id=0
        )
        images = tf.Idefics3ImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
        processor = tf.Idefics3Processor(images, tokenizer, image_seq_len=16, chat_template=_TEMPLATE)
        return tf.Idefics3ForConditionalGeneration(config), processor
    if family == "llava":
        vision = _VISION | {"model_type": "clip_vision_model"}
        config = tf.LlavaConfig(vision_config=vision, text_config=llama, image_token_index=3)
        patches = {"patch_size": 8, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
        return tf.LlavaForConditionalGeneration(config), tf.LlavaProcessor(clip, tokenizer, **patches)
    if family == "git":
        return tf.GitForCausalLM(tf.GitConfig(vision_config=_VISION, **text)), tf.GitProcessor(clip, tokenizer)
    if family == "blip":
        config = tf.BlipConfig(text_config=text | {"sep_token_id": 2}, vision_config=_VISION)
        return tf.BlipForConditionalGeneration(config), tf.BlipProcessor(tf.BlipImageProcessor(size=square), tokenizer)
    gpt2 = tf.GPT2Config(n_embd=48, n_layer=2, n_head=4, n_positions=200, **marks)
    config = tf.VisionEncoderDecoderConfig.from_encoder_decoder_configs(tf.ViTConfig(**_VISION), gpt2)
    config.decoder_start_token_id, config.eos_token_id, config.pad_token_id = 1, 2, 0
    return tf.VisionEncoderDecoderModel(config), (tf.ViTImageProcessor(size=square), tokenizer)


def save(family: str, folder: Path) -> Path:
    torch.manual_seed(0)
    return save_random(*build(family), folder)


def save_random(network: Any, processor: Any, folder: Path) -> Path:
    with torch.no_grad():  # Large weights make its choices depend on the photo and on the past.
        for name, weight in network.named_parameters():
            if weight.ndim > 1:
                weight.normal_(0, 2 if "position_embeddings" in name else 0.1 if "output.dense" in name else 0.3)
    for part in (network, *(processor if isinstance(processor, tuple) else [processor])):
        part.save_pretrained(folder)
    return folder
