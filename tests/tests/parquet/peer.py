"""Reads and writes Parquet with pyarrow and DuckDB: `peer.py read|write FOLDER`."""

import json
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq


def read(folder):
    (file,) = folder.glob("*.parquet")
    table = pq.read_table(file)
    described = duckdb.read_parquet(str(file))
    found = {
        "pyarrow": {field.name: str(field.type) for field in table.schema},
        "duckdb": dict(zip(described.columns, map(str, described.types))),
        "rows": table.to_pylist(),
    }
    print(json.dumps(found, default=str))


def write(folder):
    time = datetime(2018, 1, 31, 2, 0, 0, 5000, UTC)
    table = pa.table(
        {
            "Extra": [b"\xff", None],
            "ID": pa.array([1, 2], pa.int16()),
            "Sold At": pa.array([time, time], pa.timestamp("ns", "Asia/Tokyo")),
            "shop": pa.array(["Zürich", "a"]).dictionary_encode(),
            "price": [2.5, None],
            "kind": ["Cash", "Card"],
            "tags": [["x", "y"], []],
            "place": [{"floor": 3, "is_open": True}, None],
        }
    )
    for codec in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]:
        pq.write_table(table, folder / f"same-{codec}.parquet", compression=codec)
    duckdb.from_arrow(table).write_parquet(str(folder / "same-duckdb.parquet"))

    local = time.replace(tzinfo=None)
    others = {"local": [local], "day": [date(2018, 1, 31)], "sum": [Decimal("12.50")]}
    pq.write_table(pa.table(others), folder / "others.parquet")
    spark = folder / "int96.parquet"
    pq.write_table(pa.table(others), spark, use_deprecated_int96_timestamps=True)
    many = pa.table({"id": range(400_000)})
    pq.write_table(many, folder / "many.parquet", 10_000, compression="none")


if __name__ == "__main__":
    {"read": read, "write": write}[sys.argv[1]](Path(sys.argv[2]))
