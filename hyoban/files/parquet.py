"""Parquet files, a batch at a time."""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from hyoban.files.cells import all_blank
from hyoban.files.header import Vocabulary
from hyoban.files.rows import BadRow, Record
from hyoban.files.table import columns_of
from pipeline.errors import HyobanError

_BATCH_ROWS = 1024
_BUFFER_BYTES = 1024 * 1024  # without a buffer, a whole row group is read at once


def read_parquet(name: str, file: IO[bytes], vocabulary: Vocabulary) -> Iterator[Record | BadRow]:
    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        names = [column for column in table.schema_arrow.names if not column.startswith("__index_level_")]
        if not vocabulary.find_header([names]):
            raise vocabulary.no_header(name, [names])
        columns = columns_of(name, names, vocabulary)
        number = 0
        for batch in table.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
            for cells in zip(*map(_values, batch.columns), strict=True):
                number += 1
                if not all_blank(cells):
                    yield columns.record(f"{name} row {number}", cells)
    except (pyarrow.ArrowException, ValueError, OverflowError, KeyError) as error:
        raise HyobanError(f"{name}: cannot be read as Parquet ({type(error).__name__})") from None


def _values(column: Any) -> list[Any]:
    if pyarrow.types.is_timestamp(column.type) and column.type.unit == "ns":  # finer than Python's times
        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
    return column.to_pylist(maps_as_pydicts="lossy")
