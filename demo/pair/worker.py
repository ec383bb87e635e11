"""`captioner-train real-pair`, with its progress and its error as lines of JSON.

Its first argument is the id of the server's process, which it does not outlive.
"""

import contextlib
import io
import json
import logging
import os
import sys
import threading

import psutil

from captioner.support import progress
from training import train_cli


def main() -> int:
    lines, said = sys.stdout, io.StringIO()

    def tell(**news: object) -> None:
        print(json.dumps(news), file=lines, flush=True)

    def tell_news(record: logging.LogRecord) -> bool:
        match getattr(record, "news", None):
            case "step":
                tell(step=record.getMessage().rstrip("."), task="", share=None)
            case "estimate":
                tell(estimate=record.getMessage())
            case "model":
                tell()  # At a line without news, the server looks into the folder.
        return True

    def end_with_the_server() -> None:
        psutil.Process(int(sys.argv[1])).wait()
        os._exit(1)

    threading.Thread(target=end_with_the_server, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(10)  # The page comes first.
    progress.watchers.append(lambda task, share: tell(task=task, share=share))
    logging.getLogger("training.real_pair").addFilter(tell_news)
    with contextlib.redirect_stdout(sys.stderr), contextlib.redirect_stderr(said):
        status = train_cli.main(["real-pair", *sys.argv[2:]])
    if status == 1:
        tell(error=f"\n{said.getvalue()}".rpartition("\nError: ")[2].strip())
    return status


if __name__ == "__main__":
    sys.exit(main())
