"""A trained model's answers for a stream of examples, in constant memory."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lra_bench.config.schema import RunConfig
from lra_bench.data.encoding import EncodedInput, Encoding
from lra_bench.data.reading import Origin, at
from lra_bench.errors import UserError
from lra_bench.imports import modules_in
from lra_bench.models import SequenceModel
from lra_bench.objectives import OBJECTIVES
from lra_bench.ops import using
from lra_bench.ops.precision import DTYPES

Located = tuple[Origin, EncodedInput]

_BATCHES_IN_POOL = 32  # A pool is sorted by length, to cut padding.


@dataclass
class Predictor:
    model: SequenceModel
    encoding: Encoding
    config: RunConfig
    code_folders: list[Path]  # Where the task's tokenizer may lie.

    def encoded(self, inputs: Iterable[tuple[Origin, tuple[Any, ...]]]) -> Iterator[Located]:
        with modules_in(self.code_folders):
            self.encoding.load_tokenizer()
        for origin, values in inputs:
            with at(origin):
                example = self.encoding.encode(values)
            yield origin, example

    def predictions(self, examples: Iterable[Located]) -> Iterator[tuple[Located, np.ndarray]]:
        """Each example, in order, with its probabilities or values, (n_outputs,)."""
        stream = iter(examples)
        while pool := list(islice(stream, _BATCHES_IN_POOL * self._batch_size)):
            for (origin, example), row in zip(pool, self._pool([example for _, example in pool]), strict=True):
                if not np.isfinite(row).all():
                    raise UserError(f"{origin}: the model's output is not finite. Check the scale of this input.")
                yield (origin, example), row

    def answer(self, row: np.ndarray) -> Any:
        """The likeliest label, or a regression's value or list of values."""
        if self.encoding.labels:
            return self.encoding.labels[row.argmax()]
        return row.item() if len(row) == 1 else row.tolist()

    @property
    def _batch_size(self) -> int:
        """What one device held at a time in training."""
        trainer = self.config.trainer
        return -(-self.config.train.batch_size // (trainer.accumulate * trainer.devices * trainer.nodes))

    def _pool(self, examples: list[EncodedInput]) -> np.ndarray:
        order = np.argsort([max(map(len, example.sequences)) for example in examples], kind="stable")
        outputs = torch.empty(len(examples), self.encoding.info.n_outputs)
        with self._evaluating() as device:
            for indices in np.split(order, range(self._batch_size, len(order), self._batch_size)):
                inputs, lengths = self.encoding.batch([examples[index] for index in indices])
                has_padding = self.encoding.storage.padded or lengths.min() < lengths.max()
                given_lengths = torch.from_numpy(lengths).to(device) if has_padding else None
                outputs[indices] = self.model(torch.from_numpy(inputs).to(device), given_lengths).float().cpu()
        return OBJECTIVES[self.encoding.objective].predictions(outputs).numpy()

    @contextmanager
    def _evaluating(self) -> Iterator[torch.device]:
        """In the run's precision, on a GPU unless the run forbade it. The model is put back as it was."""
        trainer = self.config.trainer
        device = torch.device("cuda" if trainer.accelerator != "cpu" and torch.cuda.is_available() else "cpu")
        with ExitStack() as stack:
            stack.callback(self.model.to, next(self.model.parameters()).device)
            stack.callback(self.model.train, self.model.training)
            self.model.to(device).eval()
            stack.enter_context(torch.no_grad())
            if trainer.ops != "auto":
                stack.enter_context(using(trainer.ops))
            stack.enter_context(self.model.fixed_kernels())
            if trainer.precision == "bf16" or (trainer.precision == "16" and device.type == "cuda"):
                stack.enter_context(torch.autocast(device.type, DTYPES[trainer.precision]))
            yield device
