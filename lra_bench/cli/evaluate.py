"""`eval`."""

from pathlib import Path
from typing import Annotated

import typer

from lra_bench.cli.train import described_scores
from lra_bench.errors import UserError, require_choice

app = typer.Typer()


@app.command("eval")
def evaluate(
    run: Annotated[Path, typer.Argument(help="The folder of one run.")],
    split: Annotated[str, typer.Option(help="train, val or test.")] = "test",
    rate: Annotated[
        float, typer.Option(help="The sample rate against that of training: 0.5 keeps every second step.")
    ] = 1.0,
) -> None:
    """Score the selected checkpoint of a saved run."""
    require_choice("--split", split, ("train", "val", "test"))
    stride = _stride(rate)

    from lra_bench.training.evaluate import evaluate
    from lra_bench.training.saved import load_run

    scores = evaluate(load_run(run), split, stride)
    print(f"{split}{'' if stride == 1 else f' at rate 1/{stride}'}: {described_scores(scores)}")


def _stride(rate: float) -> int:
    if 1e-6 <= rate <= 1 and abs(round(1 / rate) * rate - 1) <= 0.011:
        return round(1 / rate)
    raise UserError(f"--rate keeps every k-th step, so it must be 1/k, such as 0.5, 0.33 or 0.25; it is {rate}.")
