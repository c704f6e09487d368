"""Sources that are Python objects: a torchvision dataset, or a user's function."""

import inspect
from collections.abc import Iterator
from typing import Any, cast

from lra_bench.config.task_schema import UNLABELLED
from lra_bench.config.task_sources import Python, Torchvision
from lra_bench.data.reading import Example, Origin, Reading
from lra_bench.data.sources.given_splits import split_named
from lra_bench.errors import UserError, suggest
from lra_bench.imports import import_object, reporting_errors


def read_function(reading: Reading) -> Iterator[Example]:
    source = cast(Python, reading.task.source)
    if len(reading.paths) > 1:
        raise UserError(f"{source.function} takes one path, and --from gives {len(reading.paths)}.")
    with reporting_errors(source.function):
        items = import_object(source.function)(*reading.paths, **source.args)
        for number, item in enumerate(items, 1):
            origin = Origin(source.function, number, "example {}")
            if reading.task.objective in UNLABELLED and not isinstance(item, tuple):
                item = (item, None)
            if not isinstance(item, tuple | list) or len(item) not in (2, 3):
                raise UserError(f"{origin} must be (input, target) or (input, target, split).")
            inputs = item[0] if isinstance(item[0], tuple) else (item[0],)
            if len(inputs) not in (1, 2):
                raise UserError(f"{origin}: a tuple stands for a pair of inputs. Give a sequence as a list.")
            yield Example(inputs, item[1], split_named(item[2], origin) if item[2:] else "train", origin)


def read_torchvision(reading: Reading) -> Iterator[Example]:
    source = cast(Torchvision, reading.task.source)
    reading.variant = source.name
    with reporting_errors(f"torchvision's {source.name}"):
        for split, dataset in _datasets(source, reading):
            for index in range(len(dataset)):
                image, target = dataset[index]
                yield Example((image,), target, split, Origin(f"{source.name} ({split})", index + 1, "example {}"))


def _datasets(source: Torchvision, reading: Reading) -> Iterator[tuple[str, Any]]:
    from torchvision import datasets

    names = {name.lower(): name for name in datasets.__all__ if name[0].isupper()}
    if source.name.lower() not in names:
        raise UserError(f"torchvision has no dataset '{source.name}'. {suggest(source.name, names)}")
    dataset = getattr(datasets, names[source.name.lower()])
    accepted = set(inspect.signature(dataset).parameters)
    if issubclass(dataset, datasets.MNIST):  # Some of its subclasses hide these in **kwargs.
        accepted |= {"train", "download"}
    shared = {
        "root": str(reading.paths[0] if reading.paths else reading.downloads / "torchvision"),
        "download": not (reading.offline or reading.paths),
    }
    arguments = {key: value for key, value in shared.items() if key in accepted}
    arguments |= {key: value for key, value in source.args.items() if key != "download"}
    if "train" in accepted - source.args.keys():
        yield "train", dataset(train=True, **arguments)
        yield "test", dataset(train=False, **arguments)
    elif "split" in accepted - source.args.keys():
        yield "train", dataset(split="train", **arguments)
        for split, name in (("val", "val"), ("val", "valid"), ("test", "test")):
            try:
                yield split, dataset(split=name, **arguments)
            except ValueError as error:
                if "for argument split" not in str(error):  # How torchvision says that it has no such split.
                    raise
    else:
        yield "train", dataset(**arguments)
