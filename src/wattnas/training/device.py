"""Where training runs, and in which number type."""

import re
from dataclasses import dataclass

import torch

from wattnas.energy.meter import Meter
from wattnas.energy.power import PowerModel
from wattnas.errors import UserError


@dataclass(frozen=True)
class Gpu:
    device: str
    name: str
    uuid: str
    memory_bytes: int

    def meter(self, power: PowerModel) -> Meter:
        return Meter(self.device, power, gpu_uuid=self.uuid, gpu_name=self.name)


def visible_gpus(name: str) -> list[Gpu]:
    """Return one GPU for `cuda:N`, and all for `cuda` or `auto`. Only `auto` may find none."""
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
    return [_gpu(f"cuda:{each}") for each in ([int(index)] if index else range(count))]


def occupy(device: str, memory_bytes: int) -> None:
    """Limit this process to `device`, and on a GPU to its share of the memory.

    torch keeps the memory that it frees, so one large network could leave none for other workers.
    """
    if device != "cpu":
        torch.cuda.set_device(device)
        torch.cuda.set_per_process_memory_fraction(memory_bytes / _gpu(device).memory_bytes)


def fastest_dtype(device: str) -> torch.dtype:
    """Return bf16 if the hardware has it. Emulated bf16 is several times slower than float32."""
    if device == "cpu":
        features = torch.cpu.get_capabilities()
        native = features.get("avx512_bf16") or features.get("amx_bf16")
    else:
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.bfloat16 if native else torch.float32


def _gpu(device: str) -> Gpu:
    properties = torch.cuda.get_device_properties(device)
    return Gpu(device, properties.name, str(properties.uuid), properties.total_memory)
