"""Reads and writes files with pyarrow, pandas and DuckDB: `peer.py COMMAND FOLDER`."""

import json
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq


def as_text(pattern):
    """DuckDB's rows, with each value as its text."""
    duckdb.sql("SET TimeZone = 'UTC'")
    rows = duckdb.sql(f"SELECT COLUMNS(*)::VARCHAR FROM '{pattern}'")
    return [dict(zip(rows.columns, row)) for row in rows.fetchall()]


def read(folder):
    (file,) = folder.glob("*.parquet")
    table = pq.read_table(file)
    described = duckdb.read_parquet(str(file))
    found = {
        "pyarrow": {field.name: str(field.type) for field in table.schema},
        "duckdb": dict(zip(described.columns, map(str, described.types))),
        "rows": table.to_pylist(),
        "texts": as_text(file),
    }
    print(json.dumps(found, default=str))


def read_lake(folder):
    found = {
        "pandas": pd.read_parquet(folder).to_dict("records"),
        "pyarrow": pq.read_table(folder).to_pylist(),
        "duckdb": as_text(folder / "**" / "*.parquet"),
    }
    for rows in found.values():
        rows.sort(key=lambda row: int(row["id"]))
    print(json.dumps(found, default=str))


def totals(folder):
    table = pq.read_table(folder)
    sums = duckdb.sql(f"SELECT sum(id), sum(length(text)) FROM '{folder}/*.parquet'")
    lengths = sum(map(len, table["text"].to_pylist()))
    print(json.dumps([[sum(table["id"].to_pylist()), lengths], *sums.fetchall()]))


def basics(folder):
    sold = datetime(2018, 1, 31, 2, 0, 0, 5000, UTC)
    table = pa.table(
        {
            "Extra": [b"\xff", None],
            "ID": pa.array([1, 2], pa.int16()),
            "Sold At": pa.array([sold, sold], pa.timestamp("ns", "Asia/Tokyo")),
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

    local = sold.replace(tzinfo=None)
    others = {"local": [local], "day": [date(2018, 1, 31)], "sum": [Decimal("12.50")]}
    pq.write_table(pa.table(others), folder / "others.parquet")
    many = pa.table({"id": range(400_000)})
    pq.write_table(many, folder / "many.parquet", 10_000, compression="none")


def values(folder):
    """A file for each array, whose one column is `v`."""
    far = [
        datetime(1, 1, 1, tzinfo=UTC),
        datetime(9999, 12, 31, 23, 59, 59, 999_000, UTC),
    ]
    key = UUID("12345678-9abc-def0-1234-56789abcdef0")
    wide = "-1234567890123456789012345678901234567890.50"
    arrays = {
        "far": pa.array(far, pa.timestamp("us", "UTC")),
        "far-dates": [moment.date() for moment in far],
        "nanos": pa.array([-1], pa.timestamp("ns", "UTC")),
        "local": pa.array([1_517_364_000_000_007], pa.timestamp("us")),
        "time": [time(23, 59, 58, 7)],
        "uuid": pa.array([key.bytes], pa.uuid()),
        "json": pa.array(['{"floor": 3, "is_open": true}'], pa.json_()),
        "half": pa.array([1.5, -65504.0]).cast(pa.float16()),
        "price": [Decimal("19.90"), Decimal("-0.05")],
        "whole-decimal": pa.array([Decimal(10)], pa.decimal128(38, 30)),
        "long-decimal": [Decimal("12345678901234567.89")],
        "fine-decimal": [Decimal("0.123456789012345678901234567890")],
        "wide-decimal": [Decimal(wide)],
        "small": pa.array([0, 1], pa.uint8()),
        "large": pa.array([2**64 - 1], pa.uint64()),
        "odd": [2**53 + 1],
        "counts": pa.array([[("a", 2**53 + 1)]], pa.map_(pa.string(), pa.int64())),
        "code-point": pa.array([ord("é")], pa.uint32()),
        "negative": [-1],
        "gaps": [7.0, None],
        "fraction": [2.7],
        "nan": [float("nan")],
        "numeral": ["5"],
        "word": ["five"],
        "binary": [b"v"],
        "not-text": [b"\xff"],
        "flag": [True],
        "nothing": pa.nulls(1),
        "lists": [[1, 2], [], None],
        "holes": [[[1], None, [], [None, 2]]],
        "maps": pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int64())),
        "places": [{"floor": 300, "is_open": True}],
    }
    for name, array in arrays.items():
        pq.write_table(pa.table({"v": array}), folder / name)
    for name in ["far", "nanos"]:
        table, path = pa.table({"v": arrays[name]}), folder / f"{name}-int96"
        pq.write_table(table, path, use_deprecated_int96_timestamps=True)
    for name, value in {
        "interval": "INTERVAL '14 months 2 days 3.004 seconds'",
        "days": "INTERVAL '2 days 90 minutes'",
        "short-decimal": "-1.25::DECIMAL(4, 2)",
    }.items():
        duckdb.sql(f"SELECT {value} AS v").write_parquet(str(folder / name))

    # Neither writes ENUM, so the two annotations of a STRING are changed into it.
    pq.write_table(pa.table({"v": ["Card"]}), folder / "enum", store_schema=False)
    text = (folder / "enum").read_bytes()
    (folder / "enum").write_bytes(text.replace(b"%\x00L\x1c", b"%\x08LL"))
    assert pq.ParquetFile(folder / "enum").schema[0].logical_type.type == "ENUM"


def nested(folder):
    """A file for each value and shape, with a tag beside the value at each level."""
    scalars = {
        "tenth": 0.1,
        "half": 0.5,
        "huge": 1e300,
        "tiny": 1e-300,
        "nan": float("nan"),
        "odd": 2**53 + 1,
        "negative": -(2**24) - 1,
        "price": Decimal("19.90"),
        "long-decimal": Decimal("12345678901234567.89"),
        "fine-decimal": Decimal("0.123456789012345678901234567890"),
    }
    for name, value in scalars.items():
        plain = pa.array([value])
        shapes = {
            "plain": plain,
            "list": pa.array([[value]]),
            "map": pa.array([[("k", value)]], pa.map_(pa.string(), plain.type)),
            "rows": pa.array([[{"v": value, "tag": "B"}]]),
        }
        for shape, array in shapes.items():
            for depth in range(4):
                table = pa.table({"v": array, "tag": ["B"]})
                pq.write_table(table, folder / f"{name}-{shape}-{depth}")
                array = table.to_struct_array()


def fragile(folder):
    """Files for the tests to damage."""
    plain = {"compression": "none", "use_dictionary": False, "store_schema": False}
    ids = pa.table({"id": pa.array(range(1000, 1050), pa.int32())})
    pq.write_table(ids, folder / "checked", write_page_checksum=True, **plain)

    # The early parquet-mr left the header of a dictionary out of a chunk's length.
    small = pa.table({"id": pa.array([7, 8, 9], pa.int32())})
    options = {"compression": "none", "write_statistics": False}
    pq.write_table(small, folder / "short", **options)
    footer = pq.read_metadata(folder / "short")
    length = footer.row_group(0).column(0).total_compressed_size
    sound, short = (bytes([0x16, 2 * it]) for it in [length, length - 13])
    data = (folder / "short").read_bytes().replace(sound, short)
    (folder / "short").write_bytes(data)
    author = footer.created_by.encode()
    early = data.replace(author, b"parquet-mr".ljust(len(author)))
    (folder / "early").write_bytes(early)

    rows = range(12)
    table = pa.table(
        {
            "id": rows,
            "text": [f"t{row % 5}" for row in rows],
            "lists": [[[row, None], []] if row % 3 else None for row in rows],
            "place": [{"a": row / 2, "b": Decimal(row)} for row in rows],
        }
    )
    pq.write_table(table, folder / "dictionary", 8, store_schema=False)
    deltas = {"id": "DELTA_BINARY_PACKED", "text": "DELTA_BYTE_ARRAY"}
    version = {"data_page_version": "2.0", "column_encoding": deltas}
    pq.write_table(table, folder / "deltas", **version, **plain)


def lakes(folder):
    regions = ["north", "a/b=c 5%", None]
    table = pa.table({"id": [1, 2, 3], "region": regions, "year": [2023, 2024, 2024]})
    keys = ["region", "year"]
    table.to_pandas().to_parquet(folder / "pandas", partition_cols=keys)
    duckdb.from_arrow(table).write_parquet(str(folder / "duckdb"), partition_by=keys)


def copy_text(folder):
    """Each peer reads the CSV and the JSON file, and writes both formats of each."""
    (table,), (lines,) = folder.glob("ours/*.csv"), folder.glob("ours/*.jsonl")
    quoted = pa.csv.ParseOptions(newlines_in_values=True)
    tables = {
        "pyarrow-csv": pa.csv.read_csv(table, parse_options=quoted),
        "pyarrow-json": pa.json.read_json(lines),
        "duckdb-csv": duckdb.read_csv(str(table)).to_arrow_table(),
        "duckdb-json": duckdb.read_json(str(lines)).to_arrow_table(),
    }
    for name, rows in tables.items():
        pa.csv.write_csv(rows, folder / f"{name}.csv")
        duckdb.from_arrow(rows).write_csv(str(folder / f"{name}.tabs.csv"), sep="\t")
        for array in ["true", "false"]:
            path = folder / f"{name}.{array}.json"
            duckdb.sql(f"COPY (FROM rows) TO '{path}' (FORMAT json, ARRAY {array})")


def read_floats(folder):
    (text,), (literal,) = folder.glob("text/*"), folder.glob("literal/*")
    found = [[json.loads(line)["x"] for line in literal.read_text().splitlines()]]
    for path in [text, literal]:
        rows = duckdb.read_json(str(path), columns={"x": "DOUBLE"})
        found.append([x for (x,) in rows.fetchall()])
    print(found)


if __name__ == "__main__":
    commands = [read, read_lake, totals, basics, values, fragile, lakes]
    commands += [nested, copy_text, read_floats]
    {command.__name__: command for command in commands}[sys.argv[1]](Path(sys.argv[2]))
