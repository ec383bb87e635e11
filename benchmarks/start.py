"""From start to the first page, against importing the libraries alone. Then the app's memory."""

import json
import subprocess
import sys

from benchmarks.server import serving
from benchmarks.timing import jpegs, report, side_by_side


def first_page(_: int) -> None:
    with serving():
        pass


def main() -> None:
    imports = [sys.executable, "-c", "import torch, timm, gradio, os; os._exit(0)"]  # Exiting properly takes a while.
    works = {
        "Importing torch, timm and gradio": lambda _: subprocess.run(imports, check=True),
        "To the first page": first_page,
    }
    report(side_by_side(works, 3))

    with serving() as server:
        digest = json.loads(server.http.post("/page/photo", content=next(jpegs(1))).text.splitlines()[-1])["answer"][
            "hash"
        ]
        asked = {
            "question": "verdict",
            "photo": digest,
            "texts": ["a cat", "a dog"],
            "models": ["baseline", "enhanced"],
        }
        while '"later"' in (reply := server.http.post("/page/ask", json={"asked": asked}).text):
            pass
        assert '"answer"' in reply, reply
        everyone = [model["name"] for model in server.call("models")]
        for title, names in (
            ("the first page's models and the judge", ["baseline", "enhanced", "m2-open"]),
            ("all models", everyone),
        ):
            for photo in jpegs(50, seed=len(names)):  # enough to fill the app's store of features
                file = server.upload(photo)
                for name in names:
                    server.call("caption", file, name, None)
            print(f"Peak memory with {title}, after 50 photos: {server.megabytes('VmHWM'):,.0f} MB")


if __name__ == "__main__":
    main()
