"""Store what a release writes and computes, so that the tests can hold later code to it.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/released/pin.py tests/released/NAME

`NAME/study` says what to store. For a new release, copy the last one's `study` and add what is new: models and
settings to `sweep.yaml`, a task for each kind of data, and public names to `program.py`. The rest of `NAME` is
written here, and is never edited afterwards.

A task's `source.path` lies under /elsewhere, which does not exist. Its data is imported with `--from`, so the cache
finds it on any machine, and nothing can rebuild it unnoticed.
"""

import argparse
import importlib
import inspect
import io
import itertools
import json
import os
import pickletools
import pkgutil
import re
import runpy
import shutil
import signal
import socket
import sys
import tempfile
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import torch
import typer
from PIL import Image
from torch.optim.optimizer import register_optimizer_step_post_hook

import lra_bench
from lra_bench import resources
from lra_bench.cli import app
from lra_bench.config.identity import run_name
from lra_bench.config.resolve import resolve
from lra_bench.config.settings import KEYS, parse_overrides
from lra_bench.config.task import load_task
from lra_bench.training.run import run
from lra_bench.training.saved import load_run

ROOT = "/pinned"  # Stands for the folder in the stored files.
TEXT_FILES = (".json", ".yaml", ".log", ".csv")
STOP_AT_STEP = 6  # Inside the second epoch, after a checkpoint has been selected.
NAMED_SETTINGS = [
    "model.d_model=32 model.n_layers=3 model.norm=layer model.prenorm=true model.dropout=0.1 model.pool=mean",
    "model=diagonal model.bidirectional=false model.taps=9 model.d_state=8 model.init=legs+fout model.n_ssm=2",
    "model=diagonal model.real_scale=2 model.imag_scale=0.5 model.clip_b=2 model.discretization=bilinear",
    "model.backend=torch model.dt_min=0.01 model.dt_max=1 model.train_a=false model.train_b=false model.train_dt=false",
    "model=transformer model.layer_args.n_heads=2 model.init=lin model.d_state=8",
    "train.epochs=3 train.max_steps=7 train.batch_size=4 train.lr=0.1 train.ssm_lr=0.01 train.dt_lr=0.02 seed=3",
    "train.weight_decay=0 train.warmup_steps=5 train.schedule_steps=900 train.clip_norm=1 train.select_on=test",
    "trainer.precision=bf16 trainer.tf32=true trainer.accumulate=2 trainer.workers=2 train.bucket=false",
]


def pin(target):
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch).resolve() / "release"
        shutil.copytree(target / "study", work / "study")
        os.environ["LRA_BENCH_DATA"] = str(work / "cache")
        os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(lra_bench.__file__).parents[1]), str(work / "study")])
        sys.path.append(str(work / "study"))
        with chdir(work):
            write_samples(Path("samples"))
            for sample in sorted(Path("samples").iterdir()):
                command("data", "prepare", f"study/{sample.stem}.yaml", "--from", sample)
            command("sweep", "study/sweep.yaml", "--out", "finished")
            folders = sorted(path.parent for path in Path("finished").glob("*/result.json"))
            for folder in folders:
                interrupt(load_run(folder).config, Path("interrupted"))
            program = {name: function() for name, function in functions_of(Path("study/program.py")).items()}
            torch.save({"outputs": {each.name: outputs(each) for each in folders}, "program": program}, "computed.pt")
            Path("surface.json").write_text(json.dumps(surface(), indent=1) + "\n")
        anonymize(work)
        shutil.copytree(work, target, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__", "*.lock"))


def command(*arguments):
    assert not app(list(map(str, arguments)), standalone_mode=False)


def write_samples(folder):
    """40 examples for each task, in a file of the task's name."""
    folder.mkdir()
    random = np.random.default_rng(0)
    moods = {"Bad": ["dull", "slow", "trite"], "très bon": ["fine", "drôle", "moving"]}
    reviews = [(random.choice(moods[mood], random.integers(1, 6)), mood) for mood in list(moods) * 20]
    rows = [f'"{", ".join(words)}",{mood}\n' for words, mood in reviews]
    (folder / "reviews.csv").write_text("".join(["text,sentiment\n", *rows]))

    pairs = random.choice(["ab", "abba", "cd", "dcdcd"], (40, 2)).tolist()
    records = [{"first": first, "second": second, "same": set(first) == set(second)} for first, second in pairs]
    (folder / "pairs.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))

    frequency = random.uniform(0.2, 1, 40)
    phase = frequency[:, None] * np.arange(12)
    wave = np.stack([np.sin(phase), 5 + np.cos(phase)], axis=2).astype(np.float32)
    np.savez(folder / "waves.npz", wave=wave, frequency=frequency, length=random.integers(6, 13, 40))

    with zipfile.ZipFile(folder / "shapes.zip", "w") as archive:
        for number, (shade, darkest) in enumerate([("dark", 0), ("light", 100)] * 20):
            image = io.BytesIO()
            Image.fromarray(random.integers(darkest, darkest + 150, (4, 4), np.uint8)).save(image, "PNG")
            archive.writestr(f"{shade}/{number}.png", image.getvalue())


def interrupt(config, out):
    steps = itertools.count(1)

    def warn_as_slurm_does(*_):
        if next(steps) == STOP_AT_STEP:
            signal.raise_signal(signal.SIGUSR1)

    with register_optimizer_step_post_hook(warn_as_slurm_does):
        assert run(config, out).record.status == "interrupted"


def functions_of(program):
    names = runpy.run_path(str(program), run_name="program")
    own = {name: value for name, value in names.items() if getattr(value, "__module__", None) == "program"}
    return {name: function for name, function in own.items() if not name.startswith("_")}


@torch.no_grad()
def outputs(folder):
    """The selected model's outputs on the test split."""
    saved = load_run(folder)
    split = saved.data.split("test")
    batch = split.batch(range(len(split)))
    lengths = None if batch.lengths is None else torch.from_numpy(batch.lengths)
    return saved.model(torch.from_numpy(batch.inputs), lengths)


def surface():
    settings = [f"task={task}" for task in resources.available("task")]
    settings += [f"task=delay model={model}" for model in resources.available("model")]
    settings += [f"task=delay {more}" for more in NAMED_SETTINGS]
    return {
        "python": {name: parameters(value) for name, value in public_names().items()},
        "flags": flags(typer.main.get_command(app)),
        "keys": list(KEYS),
        "run_names": {f"recipe=small {each}": name_for(f"recipe=small {each}") for each in settings},
    }


def name_for(settings):
    config = resolve(parse_overrides(settings.split()))
    return run_name(config, load_task(config.task))


def public_names():
    """All that is in an `__all__`, and the public methods and properties that this package gives those classes."""
    found = {}
    modules = [each.name for each in pkgutil.walk_packages(lra_bench.__path__, "lra_bench.")]
    for module in ["lra_bench", *(name for name in modules if not name.endswith("__main__"))]:
        for name in getattr(importlib.import_module(module), "__all__", ()):
            value = found[f"{module}:{name}"] = pkgutil.resolve_name(f"{module}:{name}")
            owners = [each for each in getattr(value, "__mro__", ()) if each.__module__.startswith("lra_bench")]
            for member in sorted({member for owner in owners for member in vars(owner) if member[0] != "_"}):
                if inspect.isfunction(getattr(value, member)) or isinstance(getattr(value, member), property):
                    found[f"{module}:{name}.{member}"] = getattr(value, member)
    return found


def parameters(value):
    """Each named parameter as "name" or "name=default", with "*" before those that take only a keyword."""
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        return None
    if inspect.isclass(value) and issubclass(value, Exception):
        return None
    return [
        ("*" if each.kind is each.KEYWORD_ONLY else "")
        + (each.name if each.default is each.empty else f"{each.name}={each.default!r}")
        for each in inspect.signature(value).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def flags(group, prefix=""):
    found = {}
    for name, each in group.commands.items():
        if hasattr(each, "commands"):
            found |= flags(each, f"{prefix}{name} ")
        elif not each.hidden:
            found[prefix + name] = [flag for option in each.params for flag in option.opts if flag.startswith("-")]
    return found


def anonymize(work):
    """Take this machine's paths and name out of the files, and make sure that none is left, checkpoints included."""
    for file in work.rglob("*"):
        if file.suffix in TEXT_FILES and str(work) in (text := file.read_text()):
            file.write_text(text.replace(str(work), ROOT))
    for file in work.rglob("progress.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"host": "node", "pid": 1}, indent=2) + "\n")
    paths = [work.parent, Path(lra_bench.__file__).parents[1], sys.prefix, Path.home()]
    private = "|".join([*(re.escape(f"{path}/") for path in paths), rf"\b{re.escape(socket.gethostname())}\b"])
    for file in work.rglob("*"):
        if file.suffix in (".ckpt", ".pt"):
            with zipfile.ZipFile(file) as archive:
                pickled = archive.read(next(name for name in archive.namelist() if name.endswith("data.pkl")))
            texts = [*archive.namelist(), *(str(argument) for _, argument, _ in pickletools.genops(pickled))]
            assert not re.search(private, " ".join(texts)), file
        elif file.suffix in TEXT_FILES:
            assert not re.search(private, file.read_text()), file


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    pin(parser.parse_args().folder.resolve())
