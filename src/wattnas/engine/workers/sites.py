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

MOST_SEATS_ON_A_CARD = 4


@dataclass(frozen=True)
class Device:
    """A CPU or a card, seen from its own machine."""

    meter: Meter
    memory_bytes: int
    uuid: str | None = None


@dataclass(frozen=True)
class Site:
    """The place of one worker: number `seat` of the `seats` on a device.

    `name` is that of its Dask worker. `card` is a UUID, and None on a CPU. `hardware`, `source` and
    `advice` are those of its `Meter`.
    """

    name: str
    machine: str
    device: str
    card: str | None
    memory_bytes: int
    hardware: str
    source: str = ESTIMATE
    advice: str | None = None
    trains: bool = True
    seat: int = 0
    seats: int = 1

    @property
    def sensed(self) -> str:
        """All that its sensor sees, which has to be quiet while it measures."""
        return self.card or self.machine

    @property
    def loads(self) -> set[str]:
        """What it keeps busy: training on a card takes a core too."""
        return {self.sensed, self.machine}

    @property
    def kind(self) -> tuple[str, str, bool]:
        """Sites of one kind can stand in for each other in measuring."""
        return self.hardware, self.source, self.trains


def find_devices(name: str, power: PowerModel) -> list[Device]:
    """Those that the setting `device` stands for on this machine. `cpu` imports no torch."""
    if name.lower() != "cpu":
        from wattnas.training.device import visible_cards

        if cards := visible_cards(name):
            return [Device(card.meter(power), card.memory_bytes, card.uuid) for card in cards]
    return [Device(Meter("cpu", power), memory_bytes())]


def physical_cores() -> int:
    return int(loky.cpu_count(only_physical_cores=True))


def sites_on(
    devices: Sequence[Device], workers: int | None, cores: int, name: str = "", trains: bool = True
) -> list[Site]:
    """`workers` in all, dealt out in turn. By default a CPU has one single-threaded worker for each
    of its `cores`, since small networks gain little from more threads; and a card has a few seats,
    of which the pool fills as many as pay.
    """
    if workers is None:
        on_each = min(max(cores // len(devices), 1), MOST_SEATS_ON_A_CARD)
        workers = on_each * len(devices) if devices[0].uuid else cores
    machine = _machine()
    return [
        Site(
            name,
            machine,
            device.meter.device,
            device.uuid,
            device.memory_bytes,
            device.meter.hardware,
            device.meter.source,
            device.meter.advice,
            trains,
            seat,
            seats,
        )
        for index, device in enumerate(devices)
        for seats in [len(range(index, workers, len(devices)))]
        for seat in range(seats)
    ]


def choose_gauge(sites: Sequence[Site], wanted: str | None) -> Site | None:
    """A site of the kind on which all energy is measured; None if `wanted` is not among them.

    `wanted` is the name of a worker or of its hardware, or whole words of the latter: an A10 is no
    A100, and a Sapphire Rapids is no Pi.
    """
    if wanted:
        words = re.compile(rf"(?<![^\W_]){re.escape(wanted)}(?![^\W_])", re.IGNORECASE)
        sites = (
            [each for each in sites if each.name == wanted]
            or [each for each in sites if words.fullmatch(each.hardware)]
            or [each for each in sites if words.search(each.hardware)]
        )
    sites = [each for each in sites if not each.trains] or sites
    if len({each.hardware for each in sites}) > 1:
        raise UserError(
            f"Readings from different hardware do not compare, and there is {hardware_of(sites)}. "
            "Choose one with --measure-on and its name, or a word of that."
        )
    return min(sites, key=lambda each: each.source == ESTIMATE, default=None)


def hardware_of(sites: Sequence[Site]) -> str:
    return " and ".join(sorted({each.hardware for each in sites}))


def _machine() -> str:
    """Containers have host names of their own, but share the boot of the machine under them."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return socket.gethostname()
