"""Which processor or GPU a device name such as `cuda:1` stands for."""

import os
import platform
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_MIG_ADVICE = "A MIG slice has no energy counter of its own. Run on a whole GPU to measure."


class NoSensorError(Exception):
    """Why a device cannot be measured, and what would mend that."""


@dataclass(frozen=True)
class NvidiaGpu:
    nvml_index: int
    name: str


def processor_name() -> str:
    """The CPU's model, or on a board such as a Raspberry Pi the board's."""
    with suppress(OSError, subprocess.CalledProcessError):
        if sys.platform == "darwin":
            command = ["sysctl", "-n", "machdep.cpu.brand_string"]
            return subprocess.check_output(command, text=True).strip()
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            key, _, value = line.partition(":")
            if key.strip() in ("model name", "Model"):
                return value.strip()
    return platform.processor() or platform.machine()


def find_nvidia_gpu(cuda_index: int, uuid: str | None) -> NvidiaGpu:
    """Return the GPU that CUDA calls `cuda_index`, in NVML's numbering. Never guess."""
    import pynvml

    try:
        pynvml.nvmlInit()
        handles = list(map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount())))
        index = _nvml_index(cuda_index, uuid, list(map(pynvml.nvmlDeviceGetUUID, handles)))
        with suppress(pynvml.NVMLError):  # Most GPUs know nothing of MIG.
            if pynvml.nvmlDeviceGetMigMode(handles[index])[0]:
                raise NoSensorError(_MIG_ADVICE)
        return NvidiaGpu(index, pynvml.nvmlDeviceGetName(handles[index]))
    except pynvml.NVMLError as error:
        raise NoSensorError(
            f"NVML does not answer ({error}). Check that nvidia-smi runs."
        ) from None


def _nvml_index(cuda_index: int, uuid: str | None, uuids: list[str]) -> int:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(len(uuids)))))
    entry = dict(enumerate(listed.split(","))).get(cuda_index, "").strip()
    if entry.startswith("MIG-"):
        raise NoSensorError(_MIG_ADVICE)
    if uuid or entry.startswith("GPU-"):
        # PyTorch leaves the prefix out, and CUDA accepts the first few characters alone.
        prefix = "GPU-" + (uuid or entry).removeprefix("GPU-")
        matches = [index for index, known in enumerate(uuids) if known.startswith(prefix)]
    elif len(uuids) == 1 or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        matches = [index for index in range(len(uuids)) if entry == str(index)]
    else:
        matches = []  # CUDA puts the fastest GPU first, while NVML follows the bus.
    if len(matches) != 1:
        raise NoSensorError(
            f"It is not clear which of NVML's {len(uuids)} GPUs is cuda:{cuda_index}. "
            "Set CUDA_VISIBLE_DEVICES to the GPU's UUID, which nvidia-smi -L shows."
        )
    return matches[0]
