"""Tiny random vision-language models of today's families, each with its real processor class."""

import tokenizers
import transformers as tf
from tokenizers import decoders, models, pre_tokenizers, trainers

_TEXT = "A cat and a Cat on the red bus. The dog, a fish and two dogs on a mat. fish fish cat"
_SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_SIGLIP = _SIZES | {"image_size": 32, "patch_size": 8, "vision_use_head": False}
_SQUARE = {"height": 32, "width": 32}


def template(photo):
    parts = "{% for part in messages[0].content %}{{ part.text if part.type == 'text' else 'PHOTO' }}{% endfor %}"
    return f"<s>User:{parts.replace('PHOTO', photo)}<end>\nAssistant:"


def tokenizer_with(*marks, **named):
    inner = tokenizers.Tokenizer(models.BPE())
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special = ["<pad>", "<s>", "<end>", *named.values(), *marks]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    inner.train_from_iterator([_TEXT], trainers.BpeTrainer(special_tokens=special, initial_alphabet=alphabet))
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=inner, pad_token="<pad>", bos_token="<s>", eos_token="<end>", extra_special_tokens=named
    )


def text_config(tokenizer, **more):
    marks = {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    return _SIZES | marks | {"num_key_value_heads": 2, "tie_word_embeddings": False} | more


def _qwen(config_class, processor_class, video_class, vision, **text):
    tokenizer = tokenizer_with("<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>")
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1], "partial_rotary_factor": 1.0}
    sizes = {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
    config = config_class(
        text_config=text_config(tokenizer, rope_parameters=rope, **text),
        vision_config=sizes | {"patch_size": 6} | vision,
        **{"image_token_id": 3, "video_token_id": 4, "vision_start_token_id": 5, "vision_end_token_id": 6},
    )
    images = tf.Qwen2VLImageProcessor(patch_size=6, size={"shortest_edge": 24**2, "longest_edge": 4096**2})
    chat = template("<|vision_start|><|image_pad|><|vision_end|>")
    return config, processor_class(images, tokenizer, video_class(), chat_template=chat)


def qwen2_5_vl():
    vision = {"window_size": 24, "fullatt_block_indexes": [1]}
    return _qwen(tf.Qwen2_5_VLConfig, tf.Qwen2_5_VLProcessor, tf.Qwen2VLVideoProcessor, vision)


def qwen3_vl():
    vision = {"deepstack_visual_indexes": [0], "num_position_embeddings": 16}
    return _qwen(tf.Qwen3VLConfig, tf.Qwen3VLProcessor, tf.Qwen3VLVideoProcessor, vision, head_dim=8)


def qwen3_5():
    """One of its layers has a recurrent state in place of attention."""
    linear = {f"linear_{name}": 8 for name in ("key_head_dim", "value_head_dim")}
    linear |= {f"linear_num_{name}_heads": 2 for name in ("key", "value")}
    text = {
        "head_dim": 8,
        "num_hidden_layers": 3,
        "layer_types": ["full_attention", "linear_attention", "full_attention"],
    }
    vision = {"num_position_embeddings": 16}
    return _qwen(tf.Qwen3_5Config, tf.Qwen3VLProcessor, tf.Qwen3VLVideoProcessor, vision, **text, **linear)


def gemma3():
    """Its sliding window is shorter than the prompt."""
    tokenizer = tokenizer_with(image_token="<image>", boi_token="<boi>", eoi_token="<eoi>")
    layers = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 12}
    config = tf.Gemma3Config(
        text_config=text_config(tokenizer, head_dim=8, query_pre_attn_scalar=8, **layers),
        vision_config=_SIGLIP | {"patch_size": 4},
        mm_tokens_per_image=16,
        tie_word_embeddings=False,
        **{"image_token_index": 3, "boi_token_index": 4, "eoi_token_index": 5},
    )
    images = tf.Gemma3ImageProcessor(size=_SQUARE)
    return config, tf.Gemma3Processor(images, tokenizer, chat_template=template("<boi>"), image_seq_length=16)


def paligemma():
    """It has no chat template, and its photo's tokens read the prompt."""
    images = tf.SiglipImageProcessor(size=_SQUARE)
    images.image_seq_length = 16
    processor = tf.PaliGemmaProcessor(images, tokenizer := tokenizer_with(image_token="<image>"))
    text = text_config(tokenizer, model_type="gemma2", head_dim=8, query_pre_attn_scalar=8)
    vision = _SIGLIP | {"model_type": "siglip_vision_model"}
    config = tf.PaliGemmaConfig(
        text_config=text, vision_config=vision, image_token_index=3, projection_dim=32, tie_word_embeddings=False
    )
    return config, processor


def llava_onevision():
    """It reads a small picture twice, the second time with a token at the end of each row."""
    tokenizer, sizes = tokenizer_with("<image>", "<video>"), [[32, 32], [32, 64], [64, 32], [64, 64]]
    config = tf.LlavaOnevisionConfig(
        text_config=text_config(tokenizer, model_type="qwen2"),
        vision_config=_SIGLIP | {"model_type": "siglip_vision_model"},
        **{"image_token_index": 3, "video_token_index": 4, "image_grid_pinpoints": sizes},
    )
    images = tf.LlavaOnevisionImageProcessor(size=_SQUARE, image_grid_pinpoints=sizes)
    videos, chat = tf.LlavaOnevisionVideoProcessor(), template("<image>")
    return config, tf.LlavaOnevisionProcessor(images, tokenizer, videos, 16, "full", chat)


def smolvlm():
    tokenizer = tokenizer_with("<image>", "<fake_token_around_image>", "<global-img>", "<video>")
    vision, text = _SIZES | {"image_size": 32, "patch_size": 4}, text_config(tokenizer, model_type="llama")
    config = tf.SmolVLMConfig(vision_config=vision, text_config=text, image_token_id=3, pad_token_id=0)
    images = tf.SmolVLMImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
    return config, tf.SmolVLMProcessor(images, tokenizer, tf.SmolVLMVideoProcessor(), 16, template("<image>"))


def mistral3():
    """Its prompt has a mark between the photo's rows."""
    tokenizer = tokenizer_with("[IMG]", "[IMG_BREAK]", "[IMG_END]")
    vision = _SIZES | {"model_type": "pixtral", "image_size": 512, "patch_size": 6, "head_dim": 8}
    text = text_config(tokenizer, model_type="mistral", head_dim=8)
    config = tf.Mistral3Config(vision_config=vision, text_config=text, image_token_index=3, tie_word_embeddings=False)
    images = tf.PixtralImageProcessor(size={"longest_edge": 192}, patch_size=6)
    return config, tf.PixtralProcessor(images, tokenizer, 6, 2, template("[IMG]"))


def ovis2():
    """The marks around its photo come from the vision tower too."""
    marks = "<IMG_ATOM>", "<image>", "<IMG_START>", "<IMG_GRID>", "<IMG_COL>", "<IMG_ROW>", "<IMG_END>"
    tokenizer, vision = (
        tokenizer_with(*marks),
        {"image_size": 32, "patch_size": 4, "hidden_stride": 2, "vocab_size": 64},
    )
    ids = {"image_token_id": 3, "visual_indicator_token_ids": [5, 6, 7, 8, 9], "vocab_size": len(tokenizer)}
    config = tf.Ovis2Config(
        vision_config=_SIZES | vision,
        text_config=text_config(tokenizer),
        hidden_size=32,
        tie_word_embeddings=False,
        **ids,
    )
    return config, tf.Ovis2Processor(
        tf.Ovis2ImageProcessor(size=_SQUARE), tokenizer, template("<image>"), image_seq_length=16
    )


def idefics2():
    """Its 16 tokens of a photo are learned queries, which only look like a grid of 4 × 4."""
    tokenizer = tokenizer_with("<image>", "<fake_token_around_image>", "<end_of_utterance>")
    heads = {"resampler_n_heads": 4, "resampler_head_dim": 8, "num_key_value_heads": 2}
    config = tf.Idefics2Config(
        vision_config=_SIZES | {"image_size": 32, "patch_size": 4},
        perceiver_config={"hidden_size": 32, "resampler_n_latents": 16, "resampler_depth": 1} | heads,
        text_config=text_config(tokenizer, model_type="mistral"),
        image_token_id=3,
    )
    images = tf.Idefics2ImageProcessor(size={"shortest_edge": 32, "longest_edge": 32})
    return config, tf.Idefics2Processor(images, tokenizer, 16, template("<image>"))


def blip2():
    """It has four queries, and wants a photo at every step."""
    tokenizer, text = tokenizer_with("<image>"), {"model_type": "opt", "ffn_dim": 32, "word_embed_proj_dim": 32}
    config = tf.Blip2Config(
        vision_config=_SIZES | {"image_size": 32, "patch_size": 8},
        qformer_config=_SIZES | {"encoder_hidden_size": 32},
        text_config=text_config(tokenizer, **text),
        num_query_tokens=4,
        image_token_index=3,
    )
    return config, tf.Blip2Processor(tf.BlipImageProcessor(size=_SQUARE), tokenizer, 4)


BUILDERS = {
    build.__name__: build
    for build in (
        qwen2_5_vl,
        qwen3_vl,
        qwen3_5,
        gemma3,
        paligemma,
        llava_onevision,
        smolvlm,
        mistral3,
        ovis2,
        idefics2,
        blip2,
    )
}
