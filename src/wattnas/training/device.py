"""Where training runs, and in which number type."""

import re

import loky
import psutil
import torch

from wattnas.energy.meter import Meter
from wattnas.energy.power import PowerModel
from wattnas.errors import UserError


def choose_device(name: str) -> str:
    """`cpu` or `cuda:N`, for a user's `auto`, `cpu`, `cuda` or `cuda:N`."""
    name = name.lower()
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return "cpu"
    if not re.fullmatch(r"auto|cuda(:\d+)?", name):
        raise UserError(f"{name} is not a device. Choose auto, cpu, cuda or cuda:N.")
    index, cards = int(name.partition(":")[2] or 0), torch.cuda.device_count()
    if index >= cards:
        raise UserError(
            f"There is no {name}: torch {torch.__version__} sees {cards} CUDA devices. "
            "Use --device cpu, or run `wattnas doctor`."
        )
    return f"cuda:{index}"


def fastest_dtype(device: str) -> torch.dtype:
    """bf16 where the hardware has it; emulated, it is several times slower than float32."""
    if device == "cpu":
        features = torch.cpu.get_capabilities()
        native = features.get("avx512_bf16") or features.get("amx_bf16")
    else:
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.bfloat16 if native else torch.float32


def default_workers(device: str) -> int:
    """One single-threaded worker for each core: small networks gain little from more threads."""
    return loky.cpu_count(only_physical_cores=True) if device == "cpu" else 1


def memory_bytes(device: str) -> int:
    if device == "cpu":
        return int(psutil.virtual_memory().total)
    return int(torch.cuda.get_device_properties(device).total_memory)


def meter_for(device: str, power: PowerModel) -> Meter:
    uuid = None if device == "cpu" else str(torch.cuda.get_device_properties(device).uuid)
    return Meter(device, power, gpu_uuid=uuid)
