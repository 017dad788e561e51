"""The energy and power of any function."""

import inspect
import logging
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

from wattnas.energy.meter import Meter, PowerModel, Workload
from wattnas.energy.protocol import WINDOWS
from wattnas.errors import UserError

logger = logging.getLogger(__name__)

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class PowerReading(Generic[_Result]):
    """What a function returned, and the `joules` and `seconds` of one call."""

    result: _Result = field(repr=False)
    joules: float
    seconds: float
    watts: float
    """The mean draw while it runs."""
    source: str
    """`estimate`, or the sensor: `nvml`, `amdsmi`, `rapl` or `apple`."""
    device: str
    """The hardware, as its maker names it."""
    spread: float | None
    """The interquartile range of the windows over their median; None after a single window."""
    windows: int
    """How many windows gave a reading."""


def power(
    function: Callable[..., _Result],
    *args: object,
    windows: int = WINDOWS,
    window_seconds: float | None = None,
    device: str = "cpu",
    synchronise: Callable[[], object] | None = None,
    core_watts: float = PowerModel.core_watts,
    gpu_watts: float = PowerModel.gpu_watts,
) -> PowerReading[_Result]:
    """Call `function(*args)` over and over, and give its first result with the median window.

    A window lasts 5 s with a sensor and 0.25 s without, unless `window_seconds` is given.
    `device` is `cpu` or `cuda:N`. `synchronise` waits for work that the function only queues;
    PyTorch's is waited for without it. `core_watts` and `gpu_watts` scale an estimate.
    """
    if not callable(function):
        raise UserError("power needs the function, not its result. Write power(f, x) for f(x).")
    if not (isinstance(windows, int) and windows >= 1):
        raise UserError(f"windows is {windows!r}. Give a whole number above zero.")
    if window_seconds is not None and not 0 < window_seconds < math.inf:
        raise UserError(f"window_seconds is {window_seconds}. Give a number above zero.")
    meter = Meter(device, PowerModel(core_watts, gpu_watts))

    call = partial(function, *args)
    result = call()
    if inspect.isgenerator(result) or inspect.isawaitable(result) or inspect.isasyncgen(result):
        raise UserError(
            f"The function returns a {type(result).__name__}, whose work is not done yet. "
            "Measure a function that runs it to its end."
        )
    # Look for PyTorch only now, since the first call may import it and start the GPU.
    torch = sys.modules.get("torch")
    if device != "cpu" and torch and torch.cuda.is_initialized():
        if int(device.partition(":")[2] or 0) >= (gpus := torch.cuda.device_count()):
            raise UserError(f"There is no {device}. Choose from cuda:0 to cuda:{gpus - 1}.")
        uuid = str(torch.cuda.get_device_properties(device).uuid)
        meter = Meter(device, meter.power, gpu_uuid=uuid)
        synchronise = synchronise or partial(torch.cuda.synchronize, device)
    if meter.advice:
        logger.info(meter.advice)

    workload = Workload(call, 1, "Python", synchronise=synchronise or (lambda: None))
    reading, kept = meter.measure_draw(workload, windows, window_seconds)
    return PowerReading(
        result,
        joules=reading.joules_per_image,
        seconds=reading.seconds_per_image,
        watts=reading.watts,
        source=reading.source,
        device=reading.device,
        spread=reading.spread,
        windows=kept,
    )
