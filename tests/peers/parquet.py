"""PyArrow, DuckDB and Polars, for the tests and the benchmark. Each command prints JSON.

A library is imported only where it is used, so that a timed conversion pays for its own alone.
"""

import json
import sys
from collections.abc import Callable
from datetime import date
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


def is_same(given: Any, read: Any) -> bool:
    """Whether a JSON value equals what a peer read. A key that was left out is null."""
    match given, read:
        case dict(), dict():
            return given.keys() <= read.keys() and all(is_same(given.get(k), read[k]) for k in read)
        case list(), list():
            return len(given) == len(read) and all(map(is_same, given, read))
        case str(), date():
            return type(read).fromisoformat(given) == read
    return bool(given == read)


def compare(jsonl: str, parquet: str) -> dict[str, int]:
    """The number of rows that each peer read, all of which must equal the input's."""
    import polars
    import pyarrow.parquet

    readers: dict[str, Callable[[], list[Row]]] = {
        "pyarrow": lambda: pyarrow.parquet.read_table(parquet).to_pylist(),
        "duckdb": lambda: connect().read_parquet(parquet).to_arrow_table().to_pylist(),
        "polars": lambda: polars.read_parquet(parquet).to_dicts(),
    }
    with open(jsonl, "rb") as lines:
        expected = [json.loads(line) for line in lines]
    counts = {}
    for peer, read in readers.items():
        rows = read()
        for number, (given, row) in enumerate(zip(expected, rows, strict=True), start=1):
            if not is_same(given, row):
                sys.exit(f"{peer} read row {number} as {row!r:.500}")
        counts[peer] = len(rows)
    return counts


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
    "compare": compare,
    "convert": convert,
    "filter": filter_texts,
    "layout": layout,
}

if __name__ == "__main__":
    print(json.dumps(COMMANDS[sys.argv[1]](*sys.argv[2:])))
