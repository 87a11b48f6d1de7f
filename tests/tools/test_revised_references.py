"""References of type H5T_STD_REF, which capi-tests/revised_references.c writes and reads."""

import os
import subprocess

import pytest

from tools import BUILD_DIRECTORY, OUR_BUILDS, SHIM


@pytest.fixture
def run_reference_program():
    """Compiles the C program, and returns a function that runs it and returns the words of its stdout."""
    prefix, source = BUILD_DIRECTORY / "stock-prefix", BUILD_DIRECTORY / "../capi-tests/revised_references.c"
    linker_flags = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lhdf5"]
    subprocess.run(["cc", source, f"-I{prefix}/include", *linker_flags, "-o", "program"], check=True)
    return lambda *arguments: subprocess.check_output(["./program", *arguments], text=True).split()


@pytest.mark.parametrize("options", ["", "-m 1 -f GZIP=1"])
def test_h5repack_preserves_reference_targets(run_reference_program, options):
    run_reference_program("in.h5", "p")
    assert SHIM(f"h5repack {options} in.h5 out.h5").status == 0
    os.remove("in.h5")
    assert run_reference_program("out.h5") == [
        target for target in ["/p:", "/q:2", "/p:unit", "null:"] for _ in range(3)
    ]


@pytest.mark.parametrize("target", "pq")
@pytest.mark.parametrize("object_path", ["", "/flat", "/rows"])
def test_h5diff_compares_reference_targets(run_reference_program, target, object_path):
    run_reference_program("a.h5", "p")
    run_reference_program("b.h5", target)
    assert [ours(f"h5diff a.h5 b.h5 {object_path}").status for ours in OUR_BUILDS] == [int(target != "p")] * 3
