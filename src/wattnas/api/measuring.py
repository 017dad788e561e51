"""Time and energy on this machine."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path

from wattnas.api import results
from wattnas.data.resize import find_images, read_images
from wattnas.energy.meter import Meter, Workload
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
    models: dict[int | str, OnnxModel]
    if path.is_dir():
        run = results.open(path)
        run.best()  # which refuses an empty front
        models = {pick.id: OnnxModel(pick.onnx(), threads) for pick in run.front}
        power = run.record.ledger.power or power
    else:
        models = {str(path): OnnxModel(path, threads)}
    meter = Meter("cpu", power if core_watts is None else PowerModel(core_watts))

    def workload(model: OnnxModel) -> Workload:
        if images is None:
            return model.workload(None, batch_size, size)
        paths = find_images(Path(images).expanduser())
        spread_out = paths[:: max(len(paths) // WORKLOAD_BATCHES, 1)]  # and so over all classes
        pixels = read_images(spread_out, model.card.resize).images
        if not len(pixels):
            raise UserError(f"{images} holds no readable image. Give a folder of images.")
        return model.workload(pixels, batch_size)

    workloads = [*map(workload, models.values())]
    if meter.advice:
        logger.info(meter.advice)
    return dict(zip(models, meter.measure(workloads), strict=True))
