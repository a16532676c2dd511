"""PyArrow, DuckDB and Polars, for the tests and the benchmark. Each command prints JSON.

A library is imported only where it is used, so that a timed conversion pays for its own alone.
"""

import json
import math
import sys
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

MANIFEST = Path(__file__).parents[2] / "manifests/provisions.columns.json"
NAMES: list[str] = [column["name"] for column in json.loads(MANIFEST.read_bytes())["columns"]]
LONGEST_ROW = 1 << 26

Row = dict[str, Any]


def connect() -> Any:
    import duckdb

    return duckdb.connect(config={"autoinstall_known_extensions": False})


def convert(peer: str, jsonl: str, parquet: str) -> None:
    """Streams provisions into zstd Parquet, set up to take the longest row that lexops does."""
    match peer:
        case "pyarrow":
            import pyarrow.json
            import pyarrow.parquet

            strings = pyarrow.schema({name: pyarrow.string() for name in NAMES})
            batches = pyarrow.json.open_json(
                jsonl,
                read_options=pyarrow.json.ReadOptions(block_size=LONGEST_ROW + len("\r\n")),
                parse_options=pyarrow.json.ParseOptions(strings, unexpected_field_behavior="error"),
            )
            with pyarrow.parquet.ParquetWriter(parquet, strings, compression="zstd") as writer:
                for batch in batches:
                    writer.write(batch)
        case "duckdb":
            database = connect()
            database.execute("SET enable_progress_bar = false")
            types = {name: "VARCHAR" for name in NAMES}
            relation = database.read_json(
                jsonl, columns=types, format="newline_delimited", maximum_object_size=LONGEST_ROW
            )
            relation.write_parquet(parquet, compression="zstd")
        case "polars":
            import polars

            frame = polars.scan_ndjson(jsonl, schema={name: polars.String for name in NAMES})
            frame.sink_parquet(parquet, compression="zstd")
        case _:
            sys.exit(f"{peer} is not a peer")


def infer(peer: str, jsonl: str, parquet: str, compression: str = "") -> None:
    """Converts with the types that the peer finds, and with its usual compression or this one."""
    chosen: dict[str, Any] = {"compression": compression} if compression else {}
    match peer:
        case "pyarrow":
            import pyarrow.json
            import pyarrow.parquet

            pyarrow.parquet.write_table(pyarrow.json.read_json(jsonl), parquet, **chosen)
        case "duckdb":
            database = connect()
            database.execute("SET enable_progress_bar = false")
            database.read_json(jsonl, format="newline_delimited").write_parquet(parquet, **chosen)
        case "polars":
            import polars

            polars.scan_ndjson(jsonl).sink_parquet(parquet, **chosen)
        case _:
            sys.exit(f"{peer} is not a peer")


def rewrite(source: str, target: str, settings: str) -> None:
    """Has PyArrow write the same rows with other settings, which are a JSON object."""
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.parquet.read_table(source), target, **json.loads(settings))


def exact(text: str | bytes) -> Any:
    return json.loads(text, parse_float=Decimal)


def is_same(given: Any, read: Any, kind: Any) -> bool:
    """Whether a JSON value equals what a peer read from a column of this Arrow type."""
    import pyarrow

    if given is None or read is None:
        return given is read
    match kind:
        case pyarrow.JsonType():
            return repr(exact(read)) == repr(given)
        case pyarrow.StructType():
            fields = {field.name: field.type for field in kind}
            # A key that was left out is null.
            return given.keys() <= fields.keys() and all(
                is_same(given.get(name), read[name], inner) for name, inner in fields.items()
            )
        case pyarrow.MapType():
            entries = dict(read)
            return list(given) == list(entries) and all(
                is_same(given[key], entries[key], kind.item_type) for key in given
            )
        case pyarrow.ListType():
            return len(given) == len(read) and all(
                is_same(ours, theirs, kind.value_type)
                for ours, theirs in zip(given, read, strict=True)
            )
    match read:
        case date():
            return type(read).fromisoformat(given) == read
        case float() if math.isnan(read):
            return math.isnan(given)
        case float() if isinstance(given, Decimal):
            return float(given) == read
    return bool(given == read) and isinstance(given, bool) == isinstance(read, bool)


def compare(*files: str) -> dict[str, int]:
    """The rows that each peer read from pairs of JSONL and Parquet. All must equal the input's."""
    import polars
    import pyarrow.parquet

    readers: dict[str, Callable[[str], list[Row]]] = {
        "pyarrow": lambda path: pyarrow.parquet.read_table(path).to_pylist(),
        "duckdb": lambda path: connect().read_parquet(path).to_arrow_table().to_pylist(),
        "polars": lambda path: polars.read_parquet(path).to_dicts(),
    }
    counts = dict.fromkeys(readers, 0)
    for jsonl, parquet in zip(files[::2], files[1::2], strict=True):
        stored = pyarrow.parquet.ParquetFile(parquet, arrow_extensions_enabled=True)
        kind = pyarrow.struct(stored.schema_arrow)
        with open(jsonl, "rb") as lines:
            expected = [exact(line) for line in lines]
        if b"lexops.wrapped" in (stored.metadata.metadata or {}):
            expected = [{kind[0].name: row} for row in expected]
        for peer, read in readers.items():
            for number, (given, row) in enumerate(zip(expected, read(parquet), strict=True), 1):
                if not is_same(given, row, kind):
                    sys.exit(f"{peer} read row {number} of {parquet} as {row!r:.500}")
                counts[peer] += 1
    return counts


def bounds(parquet: str, column: str) -> list[str]:
    """The least and greatest value of a column in the first row group, if PyArrow trusts them."""
    import pyarrow.parquet

    stored = pyarrow.parquet.ParquetFile(parquet)
    statistics = stored.metadata.row_group(0).column(stored.schema.names.index(column)).statistics
    return [str(statistics.min), str(statistics.max)] if statistics.has_min_max else []


def count(parquet: str, condition: str) -> int:
    """How many rows DuckDB finds, which skips row groups by their statistics."""
    return len(connect().read_parquet(parquet).filter(condition))


def layout(parquet: str) -> Row:
    """Where each row group's texts lie in the file, and how long a statistic gets."""
    chunks = connect().sql(
        """SELECT path_in_schema, dictionary_page_offset, total_compressed_size,
                  greatest(strlen(stats_min_value), strlen(stats_max_value), 0)
           FROM parquet_metadata($1) ORDER BY row_group_id""",
        params=[parquet],
    )
    rows = chunks.fetchall()
    return {
        "texts": [[start, start + size] for name, start, size, _ in rows if name == "text_md"],
        "longest_statistic": max(longest for *_, longest in rows),
    }


def filter_texts(parquet: str, lex_id: str) -> list[str]:
    """The digests of one work's texts, as DuckDB finds them."""
    query = "SELECT sha256(text_md) FROM read_parquet($1) WHERE lex_id = $2"
    return [digest for (digest,) in connect().execute(query, [parquet, lex_id]).fetchall()]


COMMANDS: dict[str, Callable[..., object]] = {
    "bounds": bounds,
    "compare": compare,
    "convert": convert,
    "count": count,
    "filter": filter_texts,
    "infer": infer,
    "layout": layout,
    "rewrite": rewrite,
}

if __name__ == "__main__":
    print(json.dumps(COMMANDS[sys.argv[1]](*sys.argv[2:])))
