"""`wattnas doctor`."""

import platform
from importlib.metadata import version
from importlib.util import find_spec

import typer

_NO_GPU = "  No CUDA device. A GPU needs NVIDIA's driver and a CUDA build of torch."


def doctor() -> None:
    """Say which device, energy sensor and data sets were found, and how to get what is missing."""
    from wattnas.energy.meter import Meter
    from wattnas.inference.session import RUNTIME

    typer.echo(f"wattnas {version('wattnas')}, Python {platform.python_version()}, {RUNTIME}")
    meters = [Meter("cpu")]
    if find_spec("torch"):
        from wattnas.training.device import fastest_dtype
        from wattnas.workers.slots import find_devices, physical_cores

        for device in find_devices("auto", meters[0].power):
            name = device.meter.device
            dtype = str(fastest_dtype(name)).removeprefix("torch.")
            gigabytes = f"{device.memory_bytes / 1e9:.0f} GB" if device.uuid else None
            size = gigabytes or f"{physical_cores()} workers"
            typer.echo(f"Training: on {name} in {dtype}, {size}, torch {version('torch')}")
            if device.uuid:
                meters.append(device.meter)
            else:
                typer.echo(_NO_GPU)
    else:
        typer.echo("Training: torch is not installed, so nothing can be searched or trained.")
    if find_spec("distributed"):
        typer.echo(f"Clusters: Dask distributed {version('distributed')}")
    else:
        typer.echo("Clusters: for --scheduler, run: pip install 'wattnas[cluster]'")
    for meter in meters:
        typer.echo(f"Energy on {meter.hardware}: {meter.advice or f'measured by {meter.source}'}")
    if find_spec("pooch"):
        from wattnas.data.readers.named import named_sets_status

        typer.echo("Data sets:")
        for name, status in named_sets_status().items():
            typer.echo(f"  {name}: {status}")
