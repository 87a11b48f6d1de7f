"""Each command in docs/recipes.md behaves as documented."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest

from tools import BUILD_DIRECTORY, OUR_BUILDS, STOCK

RECIPES = re.findall(r"```sh\n(.*?)```", (BUILD_DIRECTORY.parent / "docs/recipes.md").read_text(), re.DOTALL)
(
    SPACE_RECIPE,
    COMPRESS_RECIPE,
    ARCHIVE_RECIPE,
    CLOUD_RECIPE,
    PORTABLE_RECIPE,
    RECHUNK_RECIPE,
    COMPARE_RECIPE,
    TEXT_EXPORT_RECIPE,
    BINARY_EXPORT_RECIPE,
) = RECIPES
FRAMES = np.random.default_rng(1).normal(100, 1, (100, 64, 64)).astype("f4")


@pytest.fixture(params=OUR_BUILDS)
def run_shell(request):
    """Writes run.h5, and returns a function that runs a shell script with one build of the tools in PATH."""
    with h5py.File("run.h5", "w") as file:
        file.create_dataset("frames", data=FRAMES, chunks=(1, 64, 64), fletcher32=True)
        file["log"] = "started"
    tools = request.param
    environment = {"PATH": f"{tools.bin_directory}:/usr/bin:/bin"}
    return lambda script: subprocess.run(
        [*tools.launcher, "sh", "-c", script], env=environment, capture_output=True, text=True, check=False
    )


def test_compress_recipe(run_shell):
    assert run_shell(COMPRESS_RECIPE).returncode == 0 and not Path("run.h5").exists()
    with h5py.File("small.h5") as file:
        assert file["frames"].compression == "gzip" and np.array_equal(file["frames"], FRAMES)


def test_compress_recipe_keeps_damaged_input(run_shell):
    Path("run.h5").write_bytes(Path("run.h5").read_bytes().replace(FRAMES[7, 0].tobytes(), bytes(256)))
    assert (
        run_shell(COMPRESS_RECIPE).returncode == 1
        and Path("run.h5").exists()
        and not Path("small.h5").exists()
    )


def test_rechunk_recipe(run_shell):
    assert run_shell(RECHUNK_RECIPE).returncode == 0
    with h5py.File("rechunked.h5") as file:
        frames = file["frames"]
        assert frames.chunks == (100, 16, 16) and frames.fletcher32 and np.array_equal(frames, FRAMES)


def write_model_output(path, relative_error=0, units="K"):
    with netCDF4.Dataset(path, "w") as data:
        data.history = path
        data.createGroup("timing").createVariable("seconds", "f8")[...] = len(path)
        data.createDimension("x", 50)
        for name in sorted(["pressure", "temperature"], reverse=path == "result.nc"):
            data.createVariable(name, "f8", ("x",))[:] = np.arange(50) * (1 + relative_error)
        data["temperature"].units = units


def test_compare_recipe(run_shell):
    def run_recipe():
        return run_shell(COMPARE_RECIPE).returncode, json.loads(Path("report.json").read_text())

    write_model_output("expected.nc")
    status, report = run_recipe()
    assert status == 2 and "result.nc" in report["errors"][0]
    write_model_output("result.nc", 1e-7)
    status, report = run_recipe()
    assert (status, len(report["within_tolerance"]), report["warnings"]) == (0, 2, [])
    write_model_output("result.nc", 1e-3, "C")
    status, report = run_recipe()
    differences = [(entry["path"], entry["attribute"]) for entry in report["differences"]]
    assert (status, differences) == (1, [("/temperature", None), ("/temperature", "units")])


def test_space_recipe(run_shell):
    result = run_shell(SPACE_RECIPE)
    assert result.returncode == 0 and result.stdout.splitlines()[2].endswith("fletcher32  /frames")


def test_archive_recipe(run_shell):
    os.mkdir("scan")
    layout = h5py.VirtualLayout((200, 64, 64), "f4")
    with h5py.File("scan/master.h5", "w") as master:
        for index in range(2):
            shutil.copy("run.h5", f"scan/data_{index}.h5")
            layout[100 * index : 100 * index + 100] = h5py.VirtualSource(
                f"data_{index}.h5", "frames", FRAMES.shape
            )
            master[f"link{index}"] = h5py.ExternalLink(f"data_{index}.h5", "frames")
        master.create_virtual_dataset("all", layout)
    result = run_shell(ARCHIVE_RECIPE)
    assert (result.returncode, result.stderr) == (0, "")
    shutil.rmtree("scan")
    with h5py.File("archive/master.h5") as master:
        assert master["all"].is_virtual and np.array_equal(master["all"][100:], master["link0"])
        assert master["link1"].filter_ids == (hdf5plugin.BSHUF_ID,)


def test_cloud_and_portable_recipes(run_shell):
    assert run_shell(CLOUD_RECIPE).returncode == run_shell(PORTABLE_RECIPE).returncode == 0
    with h5py.File("cloud.h5", page_buf_size=4 << 20) as file:
        assert file["frames"].chunks == (25, 64, 64) and np.array_equal(file["frames"], FRAMES)
    assert STOCK("h5diff run.h5 portable.h5").status == 0


def test_export_recipes(run_shell):
    assert run_shell(TEXT_EXPORT_RECIPE).returncode == run_shell(BINARY_EXPORT_RECIPE).returncode == 0
    assert np.array_equal(np.array(Path("frames.txt").read_text().split(","), "f4"), FRAMES.ravel())
    assert Path("frames.bin").read_bytes() == FRAMES[:10].astype("<f4").tobytes()
