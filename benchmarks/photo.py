"""Reading a 12-megapixel JPEG down to the encoder's size, against a full Pillow decode and resize."""

import io

import numpy as np
from PIL import Image

from benchmarks.timing import EXAMPLES, report, side_by_side
from captioner import load_photo


def main() -> None:
    # An enlarged photo alone is far smoother than a camera's, and so far quicker to decode.
    pixels, buffer = np.asarray(Image.open(EXAMPLES[1]).resize((4032, 3024))), io.BytesIO()
    grain = np.random.default_rng(0).normal(0, 3, (*pixels.shape[:2], 1))
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(buffer, "JPEG", quality=90)
    data = buffer.getvalue()
    print(f"4032×3024 pixels in {len(data) / 1e6:.1f} MB")
    works = {
        "A full decode and resize": lambda _: Image.open(io.BytesIO(data)).resize((224, 224)),
        "load_photo and resize": lambda _: load_photo(data).resize((224, 224)),
    }
    report(side_by_side(works))


if __name__ == "__main__":
    main()
