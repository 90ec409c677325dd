"""The tables of polars, pyarrow and DuckDB, as one Arrow table."""

from typing import Any

import pyarrow as pa

from ..loaded import loaded_class
from .labels import unique_keys
from .table_limits import MAX_CELLS, ArrowRoom, TooLargeError

_QUERY_BATCH_ROWS = 16_384


def read(source: Any) -> Any:
    if isinstance(source, loaded_class("duckdb", "DuckDBPyRelation")):
        table = _run(source)
    elif isinstance(source, pa.Table):
        table = source
    elif isinstance(source, pa.RecordBatch):
        table = pa.Table.from_batches([source])
    else:
        table = _from_polars(source)
    keys = list(unique_keys(table.column_names))
    return table if keys == table.column_names else table.rename_columns(keys)


def as_pandas(table: Any) -> Any:
    """A DataFrame on the same memory, whose columns keep their Arrow types."""
    import pandas as pd

    columns = map(pd.arrays.ArrowExtensionArray, table.columns)
    return pd.DataFrame(dict(zip(table.column_names, columns, strict=True)), copy=False)


def _from_polars(table: Any) -> Any:
    import polars as pl

    if isinstance(table, pl.Series):
        table = table.to_frame(table.name or "value")
    ArrowRoom().take(table.estimated_size())
    # Arrow would be given the addresses of these objects.
    texts = [
        pl.Series(name, [None if item is None else str(item) for item in table[name]], pl.String)
        for name, dtype in table.schema.items()
        if dtype == pl.Object
    ]
    return (table.with_columns(texts) if texts else table).to_arrow()


def _run(relation: Any) -> Any:
    """A relation is a query that has yet to run, and may have no end."""
    most_rows = MAX_CELLS // len(relation.columns)
    limited = relation.limit(most_rows + 1)
    # DuckDB 1.5 renamed it.
    stream = getattr(limited, "to_arrow_reader", None) or limited.fetch_arrow_reader
    room, batches = ArrowRoom(), []
    with stream(_QUERY_BATCH_ROWS) as reader:
        for batch in reader:
            room.take(batch.nbytes)
            batches.append(batch)
        table = pa.Table.from_batches(batches, reader.schema)
    if table.num_rows > most_rows:
        raise TooLargeError(f"its cells are over the limit of {MAX_CELLS:,}")
    return table
