"""Times h5diff against stock for each native type, tolerance option and kind of data, and prints a table."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

TYPE_NAMES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">i8", "f2", "f4", "f8", "longdouble"]
# Stock has no --atol and --rtol, so it gets -p for that row.
STOCK_OPTIONS = {"--atol=1 --rtol=0.1": "-p 0.1"}
OPTIONS = ["", "-d 1", "-p 0.1", "--use-system-epsilon", *STOCK_OPTIONS]
PATTERN_LENGTH = 100_000

Values = NDArray[Any]


def generate_pairs(dtype: np.dtype[Any], option: str) -> Iterator[tuple[str, Values, Values]]:
    """Yields the name of each kind of data, and the values of both files."""
    rng, is_float = np.random.default_rng(0), dtype.kind == "f"
    if is_float:
        tenths = rng.integers(1, 100, PATTERN_LENGTH).astype(dtype)
        values = (rng.random(PATTERN_LENGTH).astype(dtype) + 3) / 3
        near = np.nextafter(values, dtype.type(9))
    else:
        # 64-bit integers exceed 2**53, as timestamps in nanoseconds do.
        largest = np.iinfo(dtype).max // 24
        tenths = rng.integers(largest // 2, largest, PATTERN_LENGTH, dtype.newbyteorder("="))
        values, near = tenths * 10, tenths * 10 + 1
    if not option:
        yield "equal", values, values
    yield "near", values, near
    yield "different", values, values * 2
    if option == "-d 1":
        yield "boundary", tenths * 10, tenths * 10 + 1
    elif "0.1" in option:
        yield "boundary", tenths * 10, tenths * 11 + ("--atol" in option)
    if is_float:
        yield "NaN", values, values * np.nan
        subnormal = np.where(np.arange(PATTERN_LENGTH) % 200, values, values * np.finfo(dtype).tiny / 9)
        yield "subnormal", subnormal, np.nextafter(subnormal, dtype.type(9))


def write_file(path: Path, values: Values, dtype: np.dtype[Any], byte_count: int) -> None:
    path.unlink(missing_ok=True)
    with h5py.File(path, "w") as file:
        file["d"] = np.resize(values.astype(dtype), byte_count // dtype.itemsize).astype(dtype, copy=False)


def measure_seconds(command: list[str], preloaded_library: str) -> float:
    start = time.perf_counter()
    result = subprocess.run(
        command, env=os.environ | {"LD_PRELOAD": preloaded_library}, stdout=subprocess.DEVNULL, check=False
    )
    if result.returncode not in (0, 1):
        raise SystemExit(f"{command} exited with status {result.returncode}")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--h5diff", required=True, help="the stock tool")
    parser.add_argument("--library", required=True, help="the libh5trav.so to preload")
    parser.add_argument("--megabytes", type=int, default=100, help="the size of each file")
    parser.add_argument("--runs", type=int, default=3, help="the number of runs, of which the median counts")
    parser.add_argument("--types", nargs="+", default=TYPE_NAMES, help="NumPy's names of the types")
    arguments = parser.parse_args()
    print("| Type | Option | Data | Stock | Ours | Speed-up |\n| --- | --- | --- | ---: | ---: | ---: |")
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, name) for name in ("a.h5", "b.h5")]
        for type_name, option in ((name, option) for name in arguments.types for option in OPTIONS):
            dtype = np.dtype(type_name)
            for data_name, *pair in generate_pairs(dtype, option):
                for path, values in zip(paths, pair, strict=True):
                    write_file(path, values, dtype, arguments.megabytes * 10**6)
                stock_seconds, our_seconds = (
                    statistics.median(
                        measure_seconds([arguments.h5diff, *options.split(), *map(str, paths)], library)
                        for _ in range(arguments.runs)
                    )
                    for options, library in [
                        (STOCK_OPTIONS.get(option, option), ""),
                        (option, arguments.library),
                    ]
                )
                speed_up = stock_seconds / our_seconds
                row = f"| {type_name} | {option} | {data_name} | {stock_seconds:.3f} s | {our_seconds:.3f} s | {speed_up:.1f}x |"
                print(row, flush=True)
                rows.append((speed_up, row))
    print(f"\nThe worst of {len(rows)} rows:\n\n{min(rows)[1]}")


if __name__ == "__main__":
    main()
