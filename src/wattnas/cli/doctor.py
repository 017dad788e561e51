"""`wattnas doctor`."""

import platform
from importlib.metadata import version
from importlib.util import find_spec

import typer


def doctor() -> None:
    """Say which device, energy sensor and data sets were found, and how to get what is missing."""
    from wattnas.energy.meter import Meter
    from wattnas.inference.session import RUNTIME

    typer.echo(f"wattnas {version('wattnas')}, Python {platform.python_version()}, {RUNTIME}")
    meters = [Meter("cpu")]
    if find_spec("torch"):
        from wattnas.training.device import choose_device, default_workers, fastest_dtype, meter_for

        device = choose_device("auto")
        dtype = str(fastest_dtype(device)).removeprefix("torch.")
        workers = f"{default_workers(device)} workers"
        typer.echo(f"Training: on {device} in {dtype}, {workers}, torch {version('torch')}")
        if device == "cpu":
            typer.echo("  No CUDA device. A GPU needs NVIDIA's driver and a CUDA build of torch.")
        else:
            meters.append(meter_for(device, meters[0].power))
    else:
        typer.echo("Training: torch is not installed, so only predict and measure work.")
    for meter in meters:
        typer.echo(f"Energy on {meter.hardware}: {meter.advice or f'measured by {meter.source}'}")
    if find_spec("pooch"):
        from wattnas.data.named import named_sets_status

        typer.echo("Data sets:")
        for name, status in named_sets_status().items():
            typer.echo(f"  {name}: {status}")
