"""h5stat: upstream's report, several files, --largest, --du and --json."""

import json
import os
import random

import h5py
import numpy as np
import pytest
from writer import RandomFile

from tools import BUILD_PAIRS, OUR_BUILDS, SHIM, list_seeds

OPTIONS = ["-f", "-F", "-g", "-G", "-d", "-D", "-T", "-A", "-s", "-S", "-l 2", "-m 8", "-a 1", "--links=100"]


@pytest.mark.parametrize("seed", list_seeds(15))
def test_report_matches_stock(seed):
    rng, (stock, ours) = random.Random(seed), BUILD_PAIRS[seed % len(BUILD_PAIRS)]
    RandomFile("in.h5", seed, seed)
    for option_count in (0, 1, 4):
        command = f"h5stat {' '.join(rng.sample(OPTIONS, option_count))} in.h5"
        assert ours(command) == stock(command), command


def write_sample_file():
    with h5py.File("in.h5", "w") as file:
        file["raw/frames"] = np.zeros((4, 256, 256), "f4")
        file.create_dataset("raw/deep/mask", data=np.zeros(1 << 20, "u1"), chunks=(1 << 18,), compression=9)
        file["small/alias"] = file["raw/frames"]
        file[b"small/\xff\n"] = np.arange(1000)
        file["text"] = ["x" * 100_000]
        return file["raw/deep/mask"].id.get_storage_size()


@pytest.mark.parametrize("ours", OUR_BUILDS)
def test_json_accounts_for_each_byte_once(ours):
    mask_bytes = write_sample_file()
    (report,) = json.loads(ours("h5stat --json --du --largest=3 in.h5").stdout)["files"]
    assert [(entry["path"], entry["stored_bytes"]) for entry in report["largest"]] == [
        ("/raw/frames", 1 << 20),
        ({"text": "/small/\xef\xbf\xbd\n", "hex": b"/small/\xff\n".hex()}, 8000),
        ("/raw/deep/mask", mask_bytes),
    ]
    assert [(entry["path"], entry["data_bytes"]) for entry in report["du"]] == [
        ("/", (1 << 20) + mask_bytes + 8016),
        ("/raw", (1 << 20) + mask_bytes),
        ("/small", 8000),
    ]
    space = report["space"]
    assert space["metadata_bytes"] == report["du"][0]["metadata_bytes"] + report["format"]["superblock_bytes"]
    assert space.pop("file_bytes") == os.path.getsize("in.h5") == sum(space.values())
    assert space["unaccounted_bytes"] > 100_000


def test_text_has_aligned_columns_and_escaped_names():
    write_sample_file()
    assert SHIM("h5stat in.h5 --largest=2").stdout.splitlines() == [
        "Filename: in.h5",
        " Stored  Logical  Ratio  Shape      Chunks  Filters  Dataset",
        "1.0 MiB  1.0 MiB   1.00  4x256x256  -       -        /raw/frames",
        r"7.8 KiB  7.8 KiB   1.00  1000       -       -        /small/\xff\n",
    ]
    lines = SHIM("h5stat --du=2 in.h5").stdout.splitlines()
    assert [line.split()[-1] for line in lines[2:6]] == ["/", "/raw", "/small", "/raw/deep"]
    assert "variable-length data" in lines[-2] and lines[-1].endswith("file size")


@pytest.mark.parametrize("ours", OUR_BUILDS)
def test_every_file_is_reported(ours):
    write_sample_file()
    result = ours("h5stat -f in.h5 absent.h5 in.h5")
    assert result.status == 1 and result.stdout.count("File information") == 2
    result = ours("h5stat --json absent.h5 in.h5")
    document = json.loads(result.stdout)
    assert result.status == 1 and len(document["files"]) == 1 and "absent.h5" in document["errors"][0]
    assert json.loads(ours("h5stat --json --du=x in.h5").stdout)["errors"]


def test_du_adds_up_the_members_of_a_split_file():
    with h5py.File("parts", "w", driver="split") as file:
        file["d"] = np.arange(5)
    report = json.loads(SHIM("h5stat --du --json parts").stdout)
    assert report["files"][0]["space"]["file_bytes"] == sum(map(os.path.getsize, os.listdir()))
