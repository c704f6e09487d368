"""`inspect`, `hippo` and `doctor`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

_FIGURE_HELP = "The figure: a .png, .pdf or .svg file."


@app.command()
def inspect(
    run: Annotated[Path, typer.Argument(help="The folder of one run.")],
    output: Annotated[Path | None, typer.Option(help=_FIGURE_HELP, show_default="RUN/inspect.png")] = None,
) -> None:
    """Plot each layer's eigenvalues, memory timescales and kernels, at initialization and after training."""
    from lra_bench.cli.tables import print_rows
    from lra_bench.diagnostics import inspection, plotting
    from lra_bench.runs import RunFolder
    from lra_bench.training.saved import load_run

    output = output or run / "inspect.png"
    plotting.check_format(output)
    stages = {"initial": inspection.view_layers(load_run(run, trained=False).model)}
    if RunFolder(run).best_checkpoint.exists():
        stages["trained"] = inspection.view_layers(load_run(run).model)
    title = " → ".join(stages) if len(stages) > 1 else "initial only: the run has no selected checkpoint"
    print_rows(f"{run.resolve().name}, {title}", inspection.summary_rows(stages), right_aligned=range(1, 5))
    plotting.save(inspection.figure(stages, run.resolve().name), output)
    print(f"Figure: {output}")


@app.command()
def hippo(
    signal: Annotated[str, typer.Argument(help="sines, chirp, steps, walk, a .npy file or a table.")] = "sines",
    sizes: Annotated[
        list[int] | None,
        typer.Option("--n", min=1, max=512, help="A number of coefficients. Repeat it.", show_default="4 to 128"),
    ] = None,
    column: Annotated[str, typer.Option(help="The table's column of values.")] = "value",
    time: Annotated[str | None, typer.Option(help="Its column of times, if they are irregular.")] = None,
    output: Annotated[Path, typer.Option(help=_FIGURE_HELP)] = Path("hippo.png"),
) -> None:
    """Plot a signal as each HiPPO measure remembers it, and the error against the number of coefficients."""
    from lra_bench.cli.tables import print_rows
    from lra_bench.diagnostics import plotting
    from lra_bench.diagnostics.waveforms import load_signal

    plotting.check_format(output)
    samples = load_signal(signal, column, time)

    from lra_bench.diagnostics.reconstruction import MEASURES, Reconstructions

    remembered = Reconstructions(samples, sizes or (4, 8, 16, 32, 64, 128))
    rows = [[name, *(f"{error:.1e}" for error in remembered.errors(key))] for key, name in MEASURES.items()]
    print_rows("Relative error", [["Measure", *(f"N = {n}" for n in remembered.sizes)], *rows])
    plotting.save(remembered.figure(Path(signal).name), output)
    print(f"Figure: {output}")


@app.command()
def doctor(
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Check this layer instead, as in model.backbone=mine:Layer."),
    ] = None,
) -> None:
    """Check the machine and every backend against a float64 oracle, or a layer's shapes, padding and gradients."""
    from lra_bench.cli.tables import print_rows
    from lra_bench.config.resolve import Resolver
    from lra_bench.config.settings import parse_overrides

    model = Resolver().resolve({"task": "delay"} | parse_overrides(overrides or [])).model

    from lra_bench.diagnostics.doctor import check_layer, check_machine

    findings = list(check_layer(model) if overrides else check_machine())
    print_rows(model.label or model.backbone if overrides else "This machine", [["Check", "", "Detail"], *findings])
    if any(finding.verdict == "FAILED" for finding in findings):
        raise typer.Exit(1)
