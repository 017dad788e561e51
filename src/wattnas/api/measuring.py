"""Time and energy on this machine."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wattnas.api import results
from wattnas.data.pixels.image_files import find_images, is_unsupported
from wattnas.data.pixels.resize import ResizeRule, read_images
from wattnas.deploy.cost_models import LocalCostModel
from wattnas.deploy.target import DeployTarget
from wattnas.energy.meter import Meter
from wattnas.energy.power import PowerModel
from wattnas.energy.reading import EnergyReading
from wattnas.errors import UserError
from wattnas.inference.model import WORKLOAD_BATCHES, OnnxModel

logger = logging.getLogger(__name__)


def measure(
    source: str | os.PathLike[str],
    *,
    images: str | os.PathLike[str] | None = None,
    batch_size: int = 1,
    threads: int = 1,
    size: int | None = None,
    core_watts: float | None = None,
) -> Mapping[int | str, EnergyReading]:
    """Measure any ONNX image model, by its path; or the front of a run, by the candidates' ids.

    `images` is a folder of real inputs for a wattnas model; otherwise the input is noise.
    `size` is for a model that leaves height and width free. `core_watts` scales an estimate.
    """
    path, power = Path(source).expanduser(), PowerModel()
    files: dict[int | str, bytes | Path] = {str(path): path}
    if path.is_dir():
        run = results.open(path)
        run.best()  # which refuses an empty front
        files = {pick.id: pick.onnx() for pick in run.front}
        power = run.record.ledger.power or power
    meter = Meter("cpu", power if core_watts is None else PowerModel(core_watts))
    target = DeployTarget(meter.hardware, number_type=None, threads=threads, batch_size=batch_size)
    cost_model = LocalCostModel(target, meter, size=size)
    if images is not None:  # The models of a run differ only in the size of their input.
        rules = (OnnxModel(file).card.resize for file in files.values())
        rule = max(rules, key=lambda each: each.shape)
        cost_model = LocalCostModel(target, meter, _sample_of(Path(images).expanduser(), rule))
    readings = cost_model.measure([*files.values()])
    if meter.advice:
        logger.info(meter.advice)
    return dict(zip(files, readings, strict=True))


def _sample_of(folder: Path, rule: ResizeRule) -> NDArray[np.uint8]:
    paths = [path for path in find_images(folder) if not is_unsupported(path)]
    spread_out = paths[:: max(len(paths) // WORKLOAD_BATCHES, 1)]  # and so over all classes
    pixels = read_images(spread_out, rule).images
    if not len(pixels):
        raise UserError(f"{folder} holds no readable image. Give a folder of images.")
    return pixels
