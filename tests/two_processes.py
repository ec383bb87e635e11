"""What test_processes.py runs, under torchrun and alone: train, note every gradient, and score."""

import contextlib
import io
import json
import sys
from pathlib import Path
from unittest import mock

import safetensors.torch
from accelerate import PartialState

from captioner.models.model import Model
from training import eval_cli, train_cli
from training.loop.trainer import Trainer


def main(notes, model, *arguments):
    gradients, captioned = {}, []

    def backward(trainer, examples, step, original=Trainer.backward):
        losses = original(trainer, examples, step)
        gradients.update(
            {f"{step}/{at}": weight.grad.contiguous().clone() for at, weight in enumerate(trainer._weights)}
        )
        return losses

    def caption_many(self, photos, original=Model.caption_many, **options):
        captions = original(self, photos, **options)
        captioned.append(len(captions))
        return captions

    with mock.patch.object(Trainer, "backward", backward), contextlib.redirect_stderr(io.StringIO()) as logged:
        assert train_cli.main(arguments) == 0, logged.getvalue()
    with mock.patch.object(Model, "caption_many", caption_many), contextlib.redirect_stdout(io.StringIO()) as printed:
        assert eval_cli.main([model, "--data", arguments[2], "--limit", "7", "--json"]) == 0
    metadata = {"logged": logged.getvalue(), "printed": printed.getvalue(), "captioned": str(sum(captioned))}
    safetensors.torch.save_file(gradients, Path(notes, str(PartialState().process_index)), metadata)


if __name__ == "__main__":
    for case in json.loads(sys.argv[1]):
        main(*case)
