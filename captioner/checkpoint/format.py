"""A checkpoint is a folder of tensors and JSON, on disk or on the Hub. docs/other-models.md has the format."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
import pydantic
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from captioner.checkpoint.seen import SeenCaptions
from captioner.checkpoint.shipped import STARTERS, lexicon_model
from captioner.checkpoint.tensors import MAX_BINARY_BYTES, Bits, detached, narrow, read_tensors, take
from captioner.decoders import ARCHITECTURES, Decoder
from captioner.decoders.custom import CustomConfig, CustomDecoder
from captioner.encoders import EncoderConfig, tuned_digest
from captioner.encoders.adapter import Adapter, AdapterConfig
from captioner.language.lexicon import Lexicon, Name
from captioner.language.vocabulary import Vocabulary
from captioner.request import SearchOptions
from captioner.support.errors import ModelError, describe_invalid
from captioner.support.files import MAX_JSON_BYTES, json_bytes, read_at_most, write_together

FORMAT_VERSION = 2  # the latest. A checkpoint without a lexicon is written as 1.
WEIGHTS, CONFIG, VOCABULARY = "model.safetensors", "config.json", "vocabulary.json"
SCORES, HISTORY, SEEN, CARD = "scores.json", "history.json", "seen.u32", "README.md"
LEXICON, LEXICON_VECTORS = "lexicon.json", "lexicon.safetensors"
FILES = (WEIGHTS, CONFIG, VOCABULARY, SCORES, HISTORY, SEEN, CARD, LEXICON, LEXICON_VECTORS)
_ADAPTER, _ENCODER = "adapter.", "encoder."
_DIGEST, _FINGERPRINT = "encoder_sha256", "fingerprint"
_ROUNDING = 0.02  # by which a fingerprint's log-probabilities may differ between devices

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class TrainingData:
    name: str
    photos: int
    captions: int
    terms: str = ""  # credit and licence


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    name: str
    description: str
    encoder: EncoderConfig
    feature_size: pydantic.PositiveInt
    search: SearchOptions
    data: TrainingData
    recipe: dict[str, Any]  # a record of every training setting; inference does not read it
    stands_in_for: str | None = None  # the published encoder, where the model was trained on another
    started_from: str | None = None  # the model whose weights the training began with, and what that had learned from


@dataclasses.dataclass(frozen=True)
class Scores:
    """Free-decoded scores ×100 on one split."""

    data: str
    photos: int
    search: SearchOptions
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]] = dataclasses.field(default_factory=dict)  # 95%, over the photos

    def text(self, metric: str) -> str:
        """As "29.2 (27.5 to 30.7)", or a dash if it was not measured."""
        if metric not in self.metrics:
            return "–"
        interval = self.intervals.get(metric)
        return f"{self.metrics[metric]:.1f}" + (f" ({interval[0]:.1f} to {interval[1]:.1f})" if interval else "")


@dataclasses.dataclass(frozen=True)
class _LexiconFile:
    encoder: str
    scale: pydantic.FiniteFloat
    bias: pydantic.FiniteFloat
    names: Annotated[list[Name], pydantic.Field(min_length=1)]


@dataclasses.dataclass
class Checkpoint:
    config: ModelConfig
    decoder: Decoder
    vocabulary: Vocabulary
    scores: dict[str, Scores] = dataclasses.field(default_factory=dict)  # by split
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)  # by epoch
    adapter: Adapter | None = None
    tuned_encoder: dict[str, Tensor] = dataclasses.field(default_factory=dict)  # those weights that were fine-tuned
    seen: SeenCaptions | None = None
    lexicon: Lexicon | None = None


def save_checkpoint(checkpoint: Checkpoint, folder: Path, *, bits: Bits = 32) -> None:
    """Write the folder. With fewer `bits`, matrices take less space and load back slightly rounded."""
    folder.mkdir(parents=True, exist_ok=True)
    decoder, adapter = checkpoint.decoder, checkpoint.adapter
    tensors = narrow(detached(decoder.state_dict()), bits) | detached(checkpoint.tuned_encoder, _ENCODER)
    version = 1 if checkpoint.lexicon is None else 2
    head = {"format_version": version, "architecture": decoder.architecture, "decoder": decoder.config}
    if digest := tuned_digest(checkpoint.tuned_encoder):
        tensors[_DIGEST] = torch.tensor(list(bytes.fromhex(digest)), dtype=torch.uint8)
    if isinstance(decoder, CustomDecoder):
        tensors[_FINGERPRINT] = _fingerprint(decoder, checkpoint.config)
    if adapter is not None:
        tensors |= narrow(detached(adapter.state_dict(), _ADAPTER), bits)
        head["adapter"] = adapter.config
    contents = {
        WEIGHTS: safetensors.torch.save(tensors),
        VOCABULARY: json_bytes(checkpoint.vocabulary.words),
        SCORES: json_bytes(checkpoint.scores),
        HISTORY: json_bytes(checkpoint.history),
        **({} if checkpoint.seen is None else {SEEN: checkpoint.seen.hashes.astype("<u4").tobytes()}),
        **({} if checkpoint.lexicon is None else lexicon_files(checkpoint.lexicon)),
        CONFIG: json_bytes(head | dataclasses.asdict(checkpoint.config)),  # Last: it makes the folder a checkpoint.
    }
    write_together({folder / name: content for name, content in contents.items()})


def load_checkpoint(folder: Path, name: str | None = None, module: type[nn.Module] | None = None) -> Checkpoint:
    """Read the folder. Messages call it `name`, if given. A user's own decoder needs its class as `module`."""
    with _unusable(name or folder):
        return _read(folder, module)


def lexicon_files(lexicon: Lexicon) -> dict[str, bytes]:
    """By name. The vectors take 8 bits, which moves a fit by about 0.1."""
    about = _LexiconFile(lexicon.encoder, lexicon.scale, lexicon.bias, list(lexicon.names))
    rows = ",\n".join(json.dumps(vars(name), ensure_ascii=False) for name in about.names)
    head = json.dumps(vars(about) | {"names": []}).removesuffix("]}")
    vectors = narrow({"vectors": lexicon.vectors.contiguous()}, 8)
    return {LEXICON: f"{head}\n{rows}\n]}}\n".encode(), LEXICON_VECTORS: safetensors.torch.save(vectors)}


def load_lexicon(folder: Path) -> Lexicon:
    """From a checkpoint's folder, or from one that `captioner-train lexicon` wrote."""
    try:
        return _read_lexicon(folder)
    except ModelError as error:
        raise ModelError(f"“{folder}” holds no usable lexicon: {error}") from error


@functools.cache
def shipped_lexicon() -> Lexicon:
    return load_lexicon(STARTERS / lexicon_model())


def check_format(folder: Path, name: str) -> None:
    """From config.json alone."""
    with _unusable(name):
        _read_config(folder)


@contextlib.contextmanager
def _unusable(name: object) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(f"“{name}” is not a usable checkpoint: {error}") from error


def _read_config(folder: Path) -> dict[str, Any]:
    raw = _parse(dict[str, Any], _read_json(folder, CONFIG), CONFIG)
    version = raw.pop("format_version", None)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ModelError(
            f"its format version is {version}, and this captioner reads up to {FORMAT_VERSION}. Upgrade it."
        )
    if version not in range(1, FORMAT_VERSION + 1):
        raise ModelError(f"its {CONFIG} has no format version, so it was not written by captioner.")
    return raw


def _read(folder: Path, module: type[nn.Module] | None) -> Checkpoint:
    raw = _read_config(folder)
    architecture, decoder_settings = str(raw.pop("architecture", None)), raw.pop("decoder", None)
    if architecture not in (*ARCHITECTURES, CustomDecoder.architecture):
        raise ModelError(f"its architecture “{architecture}” is unknown. A newer captioner may have it.")

    adapter_config = _parse(AdapterConfig, raw.pop("adapter"), CONFIG) if "adapter" in raw else None
    config = _parse(ModelConfig, raw, CONFIG)
    config.encoder.check()
    vocabulary = Vocabulary(_parse(list[str], _read_json(folder, VOCABULARY), VOCABULARY))
    decoder = _new_decoder(architecture, decoder_settings, module, config.feature_size, len(vocabulary))
    with _without_weights():
        adapter = None if adapter_config is None else Adapter(adapter_config, config.feature_size)

    stored = read_tensors(folder / WEIGHTS)
    if isinstance(decoder, CustomDecoder):
        _take_custom_weights(stored, decoder, config)
    else:
        _take_weights(stored, decoder)
    if adapter is not None:
        _take_weights(stored, adapter, _ADAPTER)
    tuned = {name.removeprefix(_ENCODER): stored.pop(name) for name in list(stored) if name.startswith(_ENCODER)}
    if tuned or config.encoder.tuned:
        # The weights vouch for themselves, since a kill can leave them one epoch ahead of the config.
        digest = bytes(stored.pop(_DIGEST, torch.empty(0)).byte().flatten().tolist()).hex()
        if digest != tuned_digest(tuned):
            raise ModelError(f"the encoder's fine-tuned weights in {WEIGHTS} are incomplete or damaged.")
        config = dataclasses.replace(config, encoder=dataclasses.replace(config.encoder, tuned=digest))
    if stored:
        raise ModelError(f"{min(stored)} in {WEIGHTS} is no part of the decoder. It may need a newer captioner.")

    checkpoint = Checkpoint(config, decoder.eval(), vocabulary, adapter=adapter, tuned_encoder=tuned)
    if decoder.places_names:
        checkpoint.lexicon = _read_lexicon(folder)
        if checkpoint.lexicon.vectors.shape[1] != config.feature_size:
            raise ModelError(f"the vectors in {LEXICON_VECTORS} are not of the encoder's width, {config.feature_size}.")
    if (folder / SEEN).exists():
        checkpoint.seen = _read_seen(folder)
    if (folder / SCORES).exists():
        checkpoint.scores = _parse(dict[str, Scores], _read_json(folder, SCORES), SCORES)
    if (folder / HISTORY).exists():
        checkpoint.history = _parse(list[dict[str, float]], _read_json(folder, HISTORY), HISTORY)
    return checkpoint


def _new_decoder(
    architecture: str, settings: Any, module: type[nn.Module] | None, feature_size: int, vocabulary_size: int
) -> Decoder:
    if architecture == CustomDecoder.architecture:
        name = _parse(CustomConfig, settings, CONFIG).name
        if module is None:
            raise ModelError(
                f"its decoder is the class {name}, and a checkpoint holds no code. Define that class in Python, and "
                f"call captioner.load(folder, decoder={name})."
            )
        return CustomDecoder(module, feature_size, vocabulary_size)  # It may hold tensors that are not stored.
    if module is not None:
        raise ModelError(f"its decoder is captioner's own {architecture}. Leave out the argument decoder.")
    decoder_config: Any = _parse(ARCHITECTURES[architecture].config_type, settings, CONFIG)
    with _without_weights():
        return ARCHITECTURES[architecture](decoder_config, feature_size, vocabulary_size)


@contextlib.contextmanager
def _without_weights() -> Iterator[None]:
    """No memory is taken for sizes that the weights do not bear out."""
    try:
        with torch.device("meta"):
            yield
    except (RuntimeError, ValueError, TypeError, OverflowError) as error:
        raise ModelError(f"{CONFIG} describes no possible decoder ({error}).") from error


def _take_custom_weights(stored: dict[str, Tensor], decoder: CustomDecoder, config: ModelConfig) -> None:
    """A class can change after training, and the old weights in new code would give wrong captions without a word."""
    other_class = f"{decoder.config.name} is not the class that it was trained with"
    advice = "Restore that class, or train this one."
    saved = {name: tensor.shape for name, tensor in stored.items() if name.startswith("module.")}
    wanted = {name: tensor.shape for name, tensor in decoder.state_dict().items()}
    if differing := saved.items() ^ wanted.items():
        raise ModelError(f"{other_class}: they differ in {min(differing)[0].removeprefix('module.')}. {advice}")
    _take_weights(stored, decoder)
    answers = _fingerprint(decoder.eval(), config)
    if not torch.allclose(answers, take(stored, _FINGERPRINT, answers, WEIGHTS, VOCABULARY), atol=_ROUNDING):
        raise ModelError(f"{other_class}: the weights fit, but it computes something else from them. {advice}")


def _fingerprint(decoder: CustomDecoder, config: ModelConfig) -> Tensor:
    return decoder.fingerprint(max(config.encoder.size // config.encoder.stride, 1) ** 2)


def _read_json(folder: Path, file: str) -> Any:
    try:
        return json.loads(read_at_most(folder / file, MAX_JSON_BYTES))
    except FileNotFoundError as error:
        raise ModelError(f"it has no {file}.") from error
    except (OSError, ValueError, RecursionError) as error:
        raise ModelError(f"{file} cannot be read ({error}).") from error


def _parse(kind: type[T], value: Any, file: str) -> T:
    try:
        # Ignoring a setting that a later release wrote would give wrong captions without a word.
        return pydantic.TypeAdapter(kind).validate_python(value, extra="forbid")
    except pydantic.ValidationError as error:
        raise ModelError(f"{file} is wrong {describe_invalid(error)}") from error


def _read_seen(folder: Path) -> SeenCaptions:
    try:
        return SeenCaptions(np.frombuffer(read_at_most(folder / SEEN, MAX_BINARY_BYTES), "<u4"))
    except (OSError, ValueError) as error:
        raise ModelError(f"{SEEN} is cut off or damaged ({error}).") from error


def _read_lexicon(folder: Path) -> Lexicon:
    about, stored = _parse(_LexiconFile, _read_json(folder, LEXICON), LEXICON), read_tensors(folder / LEXICON_VECTORS)
    width = stored["vectors"].shape[-1:] if "vectors" in stored else (0,)
    vectors = take(
        stored,
        "vectors",
        torch.empty(len(about.names), *width, device="meta"),
        LEXICON_VECTORS,
        f"the names in {LEXICON}",
    )
    if stored:
        raise ModelError(f"{min(stored)} in {LEXICON_VECTORS} is no part of a lexicon. It may need a newer captioner.")
    return Lexicon(about.names, vectors, about.encoder, about.scale, about.bias)


def _take_weights(stored: dict[str, Tensor], module: nn.Module, prefix: str = "") -> None:
    """Move the module's tensors out of `stored` and into it."""
    weights = {
        key: take(stored, prefix + key, expected, WEIGHTS, f"{CONFIG} and {VOCABULARY}")
        for key, expected in module.state_dict().items()
    }
    module.load_state_dict(weights, assign=True)
