"""NAS-Bench-101 as `nasbench.hdf5`, the form that Neural Predictor's re-implementations use."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from wattnas.architecture.nasbench101 import LABELS, MAX_VERTICES, cell
from wattnas.errors import UserError
from wattnas.importers.nasbench_results import results_table

_EPOCHS = (4, 12, 36, 108)
_SHAPES = {  # after the axis of cells
    "hash": (),
    "trainable_parameters": (),
    "num_vertices": (),
    "adjacency": (MAX_VERTICES, MAX_VERTICES),
    "operations": (MAX_VERTICES,),
    "metrics": (len(_EPOCHS), 3, 2, 4),  # run; halfway or final; time, train, valid or test
}


def read_nasbench_hdf5(path: Path) -> pd.DataFrame:
    try:
        with h5py.File(path) as file:
            count = np.shape(file.get("hash"))[:1]
            for name, shape in _SHAPES.items():
                if count in ((), (0,)) or np.shape(file.get(name)) != count + shape:
                    raise UserError(
                        f"{path} is not NAS-Bench-101: its {name} is missing or has another shape."
                    )
            hashes, parameters, sizes, matrices, labels, metrics = (file[n][()] for n in _SHAPES)
    except OSError as error:
        raise UserError(f"{path} is cut short or damaged. Download or copy it again.") from error

    names = {label: name for name, label in LABELS.items()}
    cells = []
    for row, size in enumerate(sizes):
        # The padding is 0, which is also conv3x3, so only the size tells where a cell ends.
        operations = [names.get(label, str(label)) for label in labels[row, :size].tolist()]
        try:
            graph = cell(matrices[row, :size, :size].tolist(), operations)
        except UserError as error:
            raise UserError(f"{path}: cell {row + 1}: {error}") from None
        cells.append((graph.spelled(), hashes[row].decode(), int(parameters[row])))

    runs = metrics.reshape(*metrics.shape[:3], -1).swapaxes(0, 1)
    # A file made from the 108-epoch records has zeros for the other budgets.
    return results_table(cells, {e: r for e, r in zip(_EPOCHS, runs, strict=True) if r.any()})
