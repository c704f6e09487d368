"""Print what the check runs on, or exit with the reason why that device cannot be used."""

import importlib.metadata
import platform
import sys

import torch

import lra_bench
from lra_bench import gpus
from lra_bench.config.schema import TrainerConfig
from lra_bench.diagnostics.machine import describe_device
from lra_bench.training.runner.devices import choose_device, cuda_failure


def main(accelerator: str) -> None:
    if accelerator == "cuda" and (failure := cuda_failure(torch.device("cuda", 0))):
        sys.exit(f"gpu-check needs a GPU. {failure}\nWithout one, rehearse with: make gpu-check ARGS=--rehearse")
    print(describe_device(choose_device(TrainerConfig(accelerator=accelerator))))
    print(f"lra_bench {lra_bench.__version__}, Python {platform.python_version()}, {platform.platform()}")
    print(f"CUDA {torch.version.cuda}, driver {', '.join(set(gpus.ask_driver('driver_version'))) or 'none'}")
    installed = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
    print(", ".join(f"{name} {installed.get(name)}" for name in ("torch", "triton", "pytorch-lightning", "pykeops")))


if __name__ == "__main__":
    main(sys.argv[1])
