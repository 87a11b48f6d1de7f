"""h5repack on random files with random pairs of options, verified by an independent reader."""

import random
import re
from pathlib import Path

import pytest
from copies import assert_repack_preserves_contents
from reader import read_contents
from wide import ExtendedRandomFile

from tools import OUR_BUILDS, list_seeds

FILTERS = [
    "GZIP=1",
    "NONE",
    "SHUF -f GZIP=6",
    "FLET",
    "ZSTD=3",
    "LZF",
    "SZIP=4,NN",
    "SHUF -f NBIT",
    "FLET -f SOFF=0,IN",
]
# Options from any two groups can be combined, except for the conflicts that `choose_options` detects.
OPTION_GROUPS = [
    [f"-f {name}" for name in FILTERS]
    + ["-l CONTI", "-l COMPA", "-f target1,target2:GZIP=2 -l target2:CHUNK=4"],
    [f"-f {name} -m 100" for name in ["GZIP=0", "SHUF"]],
    ["-l CHUNK=2", "-l CHUNK=4x3", "-l CHUNK=2x3x4"],
    [
        "-L",
        "--low=0",
        "--low=1",
        "--low=2",
        "--low=3 --high=4",
        "-c 2 -d 1",
        "-s 8",
        "-s 1:dtype -s 1:dspace",
    ],
    ["-n"],
    ["-S PAGE -G 512", "-S NONE", "-S FSM_AGGR -P 1 -T 5", "-a 4096 -t 100", "-M 100000", "-b 8192"],
    ["--verify"],
    ["-v", "--verbose=2"],
]


def choose_options(rng):
    group_indices = rng.sample(range(len(OPTION_GROUPS)), 2)
    options = [rng.choice(OPTION_GROUPS[group_index]) for group_index in group_indices]
    has_conflict = (
        sum(re.search("-l|target", option) is not None for option in options)
        + (1 in group_indices)
        + ("-f" in options[0] and "-f" in options[1])
        > 1
    )
    return options[0] if has_conflict else " ".join(options)


@pytest.mark.parametrize("seed", list_seeds(36))
def test_two_successive_repacks_preserve_contents(seed):
    rng, tools = random.Random(seed), OUR_BUILDS[seed % len(OUR_BUILDS)]
    ExtendedRandomFile("in.h5", seed)
    assert_repack_preserves_contents(choose_options(rng), tools=tools)
    # The first copy may have datatypes in the latest format, which h5repack (stock too) cannot downgrade.
    assert_repack_preserves_contents(
        f"--verify {choose_options(rng).replace('--high=4', '')}", "out.h5", tools, "again.h5"
    )


SIGNATURES = (
    rb"OHDR|OCHK|TREE|SNOD|HEAP|GCOL|BTHD|BTIN|BTLF|FRHP|FHDB|FHIB|FAHD|FADB|EAHD|EAIB|EADB|SMTB|SMLI"
)


@pytest.mark.parametrize("seed", list_seeds(24))
def test_corrupt_signature_gives_error_or_correct_copy(seed):
    rng, tools, path = random.Random(seed), OUR_BUILDS[seed % len(OUR_BUILDS)], Path("in.h5")
    ExtendedRandomFile("in.h5", seed)
    if seed % 4 == 0:
        assert_repack_preserves_contents("-s 8", tools=tools, output_path="shared.h5")
        Path("shared.h5").replace(path)
    intact_bytes, repack_options = path.read_bytes(), choose_options(rng)
    expected = read_contents("in.h5", include_types=False, include_attribute_order=False)
    signature_offset = rng.choice(list(re.finditer(SIGNATURES, intact_bytes))).start()
    path.write_bytes(intact_bytes[:signature_offset] + b"X" + intact_bytes[signature_offset + 1 :])
    result = tools(f"h5repack {repack_options} in.h5 out.h5")
    if result.status == 0:
        assert read_contents("out.h5", include_types=False, include_attribute_order=False) == expected
    else:
        assert result.status == 1 and "h5trav-rs: cannot" in result.stderr, result
        assert not list(Path().glob("out.h5")) + list(Path().glob(".h5repack*"))
