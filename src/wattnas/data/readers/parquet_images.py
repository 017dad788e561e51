"""Images stored inside a Parquet file, as Hugging Face stores them."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wattnas.data.readers.folder_names import IMAGE_WORDS, words
from wattnas.data.readers.unpacked import Member, unpack_once
from wattnas.errors import UserError
from wattnas.tabular import column_name, holds_bytes, reading

_IMAGE_COLUMN_WORDS = IMAGE_WORDS | {"jpg", "jpeg", "png", "webp", "bytes", "content", "data"}
_ROWS_AT_ONCE = 64
_BUFFER_BYTES = 2**20


@dataclass(frozen=True)
class ParquetImages:
    """The column of a Parquet file that holds images, and the class names of its label columns."""

    path: Path
    column: str
    class_names: dict[str, list[str]]

    def unpack(self) -> Path:
        """Return a folder in the cache with one file for each row, named by its number from 1."""
        return unpack_once(self.path, self._members)

    def _members(self) -> Iterator[Member]:
        import pyarrow.parquet as pq

        with (
            reading(self.path),
            pq.ParquetFile(self.path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file,
        ):
            batches = file.iter_batches(_ROWS_AT_ONCE, columns=[self.column])
            cells = (cell for batch in batches for cell in batch.column(0).to_pylist())
            for row, cell in enumerate(cells, 1):
                content = cell.get("bytes") if isinstance(cell, dict) else cell
                if not isinstance(content, bytes | None):
                    raise UserError(
                        f"{self.path} row {row} does not hold one image. Store one in each row."
                    )
                yield str(row), len(content or b""), io.BytesIO(content or b"")


def find_parquet_images(path: Path) -> ParquetImages | None:
    """Describe the images inside the table at `path`. Return None if it holds none."""
    if path.suffix.lower() != ".parquet":
        return None
    import pyarrow.parquet as pq

    with reading(path):
        schema = pq.read_schema(path)
        fields = [field for field in schema if holds_bytes(field.type)]
        # Bare bytes under another name, such as a checksum, are not taken for images.
        columns = [field.name for field in fields if {*words(field.name)} <= _IMAGE_COLUMN_WORDS]
        columns += [field.name for field in fields if field.type.num_fields]
    if not columns:
        return None
    class_names = {}
    with suppress(ValueError, KeyError, TypeError, AttributeError):  # The metadata is optional.
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        for name, feature in features.items():
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
                class_names[column_name(name)] = [*map(str, feature["names"])]
    return ParquetImages(path, columns[0], class_names)
