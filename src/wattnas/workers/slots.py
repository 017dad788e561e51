"""Where workers run: the devices of one machine, and how many workers each takes."""

import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import loky

from wattnas.data.limits import memory_bytes
from wattnas.energy.meter import Meter
from wattnas.energy.power import PowerModel
from wattnas.energy.reading import ESTIMATE
from wattnas.errors import UserError

MOST_WORKERS_ON_A_GPU = 4


@dataclass(frozen=True)
class Device:
    """A CPU or a GPU, as its own machine sees it."""

    meter: Meter
    memory_bytes: int
    uuid: str | None = None


@dataclass(frozen=True)
class WorkerSlot:
    """The place of one worker: number `index` of the `count` on a device.

    `name` is that of its Dask worker. `gpu` is a UUID, and None on a CPU. `hardware`, `source` and
    `advice` are those of its `Meter`.
    """

    name: str
    machine: str
    device: str
    gpu: str | None
    memory_bytes: int
    hardware: str
    source: str = ESTIMATE
    advice: str | None = None
    trains: bool = True
    index: int = 0
    count: int = 1

    @property
    def sensor_scope(self) -> str:
        """The GPU or machine that this slot's sensor covers. It must be idle while measuring."""
        return self.gpu or self.machine

    @property
    def resources(self) -> set[str]:
        """The GPU and the machine that this slot keeps busy. Training on a GPU takes a core too."""
        return {self.sensor_scope, self.machine}

    @property
    def kind(self) -> tuple[str, str, bool]:
        """Slots of the same kind give readings that can be compared."""
        return self.hardware, self.source, self.trains


def find_devices(name: str, power: PowerModel) -> list[Device]:
    """Return the devices that the setting `device` names here. `cpu` does not import torch."""
    if name.lower() != "cpu":
        from wattnas.training.device import visible_gpus

        if gpus := visible_gpus(name):
            return [Device(gpu.meter(power), gpu.memory_bytes, gpu.uuid) for gpu in gpus]
    return [Device(Meter("cpu", power), memory_bytes())]


def physical_cores() -> int:
    return int(loky.cpu_count(only_physical_cores=True))


def slots_on(
    devices: Sequence[Device], workers: int | None, cores: int, name: str = "", trains: bool = True
) -> list[WorkerSlot]:
    """Return `workers` slots, spread evenly over `devices`.

    By default a CPU gets one for each of its `cores`, since small networks gain little from more
    threads. A GPU gets a few, of which the pool uses as many as make training faster.
    """
    if workers is None:
        on_each = min(max(cores // len(devices), 1), MOST_WORKERS_ON_A_GPU)
        workers = on_each * len(devices) if devices[0].uuid else cores
    machine = _machine()
    return [
        WorkerSlot(
            name,
            machine,
            device.meter.device,
            device.uuid,
            device.memory_bytes,
            device.meter.hardware,
            device.meter.source,
            device.meter.advice,
            trains,
            index,
            count,
        )
        for first, device in enumerate(devices)
        for count in [len(range(first, workers, len(devices)))]
        for index in range(count)
    ]


def choose_measuring_slot(slots: Sequence[WorkerSlot], wanted: str | None) -> WorkerSlot | None:
    """Return a slot of the kind that measures all energy, or None if none matches `wanted`.

    `wanted` is the name of a worker or of its hardware, or whole words of the latter. So "A10"
    does not match an A100, and "Pi" does not match a Sapphire Rapids.
    """
    if wanted:
        words = re.compile(rf"(?<![^\W_]){re.escape(wanted)}(?![^\W_])", re.IGNORECASE)
        slots = (
            [each for each in slots if each.name == wanted]
            or [each for each in slots if words.fullmatch(each.hardware)]
            or [each for each in slots if words.search(each.hardware)]
        )
    slots = [each for each in slots if not each.trains] or slots
    if len({each.hardware for each in slots}) > 1:
        raise UserError(
            f"Readings from different hardware do not compare, and there is {hardware_of(slots)}. "
            "Choose one with --measure-on and its name, or a word of that."
        )
    return min(slots, key=lambda each: each.source == ESTIMATE, default=None)


def hardware_of(slots: Sequence[WorkerSlot]) -> str:
    return " and ".join(sorted({each.hardware for each in slots}))


def _machine() -> str:
    """Return the machine's boot id, which its containers share although their host names differ."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return socket.gethostname()
