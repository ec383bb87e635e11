"""What ONNX Runtime would gain as the encoder's runtime. It needs `pip install onnx onnxruntime`."""

import io
import time
from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor, nn

import captioner
from benchmarks.timing import jpegs, report, side_by_side
from captioner.encoders import Encoder, Features, run_backbone

_CLASS = 300  # captions: ten for each of thirty visitors


class _Grid(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.backbone, self.grid = encoder.backbone, encoder.config.grid

    def forward(self, pixels: Tensor) -> Tensor:
        return run_backbone(self.backbone, pixels, self.grid)


class Exported(Encoder):
    """The same encoder under ONNX Runtime, for one photo at a time."""

    def __init__(self, encoder: Encoder) -> None:
        import onnxruntime  # Importing it is part of the first start.

        vars(self).update(vars(encoder))
        file, example = io.BytesIO(), torch.zeros(1, 3, self.config.size, self.config.size)
        torch.onnx.export(_Grid(encoder).eval(), (example,), file, dynamo=False, input_names=["pixels"])  # type: ignore[arg-type]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Its waiting threads would otherwise take the cores from the decoder.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(file.getvalue(), options)

    def encode(self, images: Sequence[Image.Image]) -> list[Features]:
        grids = self._session.run(None, {"pixels": self.pixels(images).contiguous().numpy()})[0]
        return [Features(self.config, cells=cells) for cells in torch.from_numpy(grids)]


def compare(name: str) -> None:
    plain, other, photos = captioner.load(name), captioner.load(name), list(jpegs(31))
    assert isinstance(plain.encoder, Encoder)
    start = time.perf_counter()
    other.encoder = Exported(plain.encoder)
    cost = time.perf_counter() - start
    works = {
        f"{name}, ONNX Runtime": lambda at: other.caption(photos[at]),
        f"{name}, PyTorch": lambda at: plain.caption(photos[at]),
    }
    report(seconds := side_by_side(works, 30))
    theirs, ours = seconds.values()
    gain = _CLASS * ours / (_CLASS * theirs + cost)
    print(f"The first start takes {cost:.1f} s more. With it, {_CLASS} captions gain {gain:.2f}×.")


if __name__ == "__main__":
    compare("enhanced")
    compare("m2")
