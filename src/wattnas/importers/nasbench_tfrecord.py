"""NAS-Bench-101's official files, and EC-NAS-Bench's, which add energy."""

import math
from array import array
from base64 import b64decode
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from google.protobuf import descriptor_pb2, message_factory, text_format
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from pydantic import TypeAdapter

from wattnas.architecture.nasbench101 import cell
from wattnas.errors import UserError
from wattnas.importers.nasbench_results import MEASURES, results_table
from wattnas.importers.tfrecord import read_records

_JOULES_PER_KWH = 3.6e6
_FIELDS = TypeAdapter(tuple[str, int, str, str, str])
_SCHEMA = """
name: "nasbench.proto"
message_type {
  name: "Checkpoint"
  field { number: 2 name: "seconds" type: TYPE_DOUBLE }
  field { number: 3 name: "train" type: TYPE_DOUBLE }
  field { number: 4 name: "valid" type: TYPE_DOUBLE }
  field { number: 5 name: "test" type: TYPE_DOUBLE }
}
message_type {
  name: "Training"
  field { number: 1 name: "checkpoints" type_name: "Checkpoint" label: LABEL_REPEATED }
  field { number: 2 name: "parameters" type: TYPE_INT32 }
  field { number: 4 name: "kwh" type: TYPE_DOUBLE }
}
"""


def read_nasbench_tfrecord(path: Path) -> pd.DataFrame:
    """A row per cell, in the file's order. A record is one training run of one cell."""
    schema = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())
    training_class = message_factory.GetMessages([schema])["Training"]
    rows: dict[str, int] = {}
    cells: list[tuple[str, str, int]] = []
    budgets: defaultdict[int, _Runs] = defaultdict(_Runs)
    for number, payload in read_records(path):
        try:
            key, epochs, bits, operations, encoded = _FIELDS.validate_json(payload)
            training = training_class.FromString(b64decode(encoded))
            if key not in rows:
                rows[key] = len(cells)
                cells.append((_architecture(bits, operations), key, training.parameters))
            budgets[epochs].add(rows[key], training)
        except (ValueError, DecodeError) as error:
            raise UserError(f"{path}: record {number} is not a NAS-Bench-101 result.") from error
        except UserError as error:
            raise UserError(f"{path}: record {number}: {error}") from None
    runs = {epochs: budgets.pop(epochs).by_cell(len(cells)) for epochs in list(budgets)}
    return results_table(cells, runs)


def _architecture(bits: str, operations: str) -> str:
    names = operations.split(",")
    rows = (bits[start : start + len(names)] for start in range(0, len(bits), len(names)))
    return cell([[int(bit) for bit in row] for row in rows], names).spelled()


class _Runs:
    """The runs of one epoch budget, packed: the full file has five million."""

    def __init__(self) -> None:
        self._rows, self._values = array("i"), array("f")

    def add(self, row: int, training: Any) -> None:
        _, halfway, final = training.checkpoints
        for point in halfway, final:
            self._values.extend((point.seconds, point.train, point.valid, point.test))
        self._values.append(training.kwh * _JOULES_PER_KWH or math.nan)
        self._rows.append(row)

    def by_cell(self, cells: int) -> NDArray[np.float32]:
        """[cell, run, measure], with NaN where a cell has fewer runs than another."""
        rows = np.asarray(self._rows)
        runs = pd.Series(rows).groupby(rows).cumcount().to_numpy()
        values = np.full((len(MEASURES), runs.max() + 1, cells), np.nan, np.float32).T
        values[rows, runs] = np.asarray(self._values).reshape(len(rows), -1)
        return values
