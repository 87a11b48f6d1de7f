"""Writes detector files into the working directory, and times jobs on them with the runner given as arguments."""

import os
import subprocess
import sys
from collections.abc import Mapping

import h5py  # type: ignore[import-untyped]
import hdf5plugin
import numpy as np
from numpy.typing import NDArray

FRAME_COUNT, SOURCE_COUNT = 200, 10
FRAME_SHAPE = (512, 512)
COMMANDS = [
    "h5diff a/bitshuffle.h5 b/bitshuffle.h5",
    "h5repack -f UD=32008,0,2,0,2 a/plain.h5 out.h5",
    "h5repack -f UD=32001,0,7,0,0,0,0,5,1,1 a/plain.h5 out.h5",
    "h5diff a/master.h5 b/master.h5",
]


def write_files(directory: str) -> None:
    os.mkdir(directory)
    frames = np.random.default_rng(0).poisson(1, (FRAME_COUNT, *FRAME_SHAPE)).astype("u4")
    files: list[tuple[str, NDArray[np.uint32], Mapping[str, object]]]
    files = [("plain", frames, {}), ("bitshuffle", frames, hdf5plugin.Bitshuffle())]
    layout = h5py.VirtualLayout(frames.shape, frames.dtype)
    for index, part in enumerate(np.split(frames, SOURCE_COUNT)):
        files.append((f"part{index}", part, {"compression": 1}))
        layout[index * len(part) : (index + 1) * len(part)] = h5py.VirtualSource(
            f"part{index}.h5", "d", part.shape
        )
    for stem, values, options in files:
        with h5py.File(f"{directory}/{stem}.h5", "w") as file:
            file.create_dataset("d", data=values, chunks=(1, *FRAME_SHAPE), **options)
    with h5py.File(f"{directory}/master.h5", "w") as file:
        file.create_virtual_dataset("d", layout)


def main() -> None:
    write_files("a")
    write_files("b")
    environment = os.environ | {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}
    for command in COMMANDS:
        subprocess.run([*sys.argv[1:], "--", *command.split()], env=environment, check=True)


if __name__ == "__main__":
    main()
