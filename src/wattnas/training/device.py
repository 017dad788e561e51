"""Where training runs, and in which number type."""

import re
from dataclasses import dataclass

import torch

from wattnas.energy.meter import Meter
from wattnas.energy.power import PowerModel
from wattnas.errors import UserError


@dataclass(frozen=True)
class Card:
    device: str
    name: str
    uuid: str
    memory_bytes: int

    def meter(self, power: PowerModel) -> Meter:
        return Meter(self.device, power, gpu_uuid=self.uuid, gpu_name=self.name)


def visible_cards(name: str) -> list[Card]:
    """All for a user's `cuda`, and for `auto`, which may find none; one for `cuda:N`."""
    name = name.lower()
    if not re.fullmatch(r"auto|cuda(:\d+)?", name):
        raise UserError(f"{name} is not a device. Choose auto, cpu, cuda or cuda:N.")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    index = name.partition(":")[2]
    if name != "auto" and int(index or 0) >= count:
        raise UserError(
            f"There is no {name}: torch {torch.__version__} sees {count} CUDA devices. "
            "Use --device cpu, or run `wattnas doctor`."
        )
    return [_card(f"cuda:{each}") for each in ([int(index)] if index else range(count))]


def occupy(device: str, memory_bytes: int) -> None:
    """Keep this process to `device`, and on a card to its share of the memory.

    torch holds on to what it frees, so one large network would starve the card's other workers.
    """
    if device != "cpu":
        torch.cuda.set_device(device)
        torch.cuda.set_per_process_memory_fraction(memory_bytes / _card(device).memory_bytes)


def fastest_dtype(device: str) -> torch.dtype:
    """bf16 where the hardware has it; emulated, it is several times slower than float32."""
    if device == "cpu":
        features = torch.cpu.get_capabilities()
        native = features.get("avx512_bf16") or features.get("amx_bf16")
    else:
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.bfloat16 if native else torch.float32


def meter_for(device: str, power: PowerModel) -> Meter:
    return Meter(device, power) if device == "cpu" else _card(device).meter(power)


def _card(device: str) -> Card:
    properties = torch.cuda.get_device_properties(device)
    return Card(device, properties.name, str(properties.uuid), properties.total_memory)
