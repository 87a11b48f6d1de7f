"""Runs the HDF5 tools that `make test` builds, with and without our library."""

import os
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD_DIRECTORY = ROOT / "build"
HDF5_SOURCE = Path(os.environ.get("HDF5_SOURCE_TREE", BUILD_DIRECTORY / "hdf5"))
# Multiplies the number of seeds of every random test.
SEED_MULTIPLIER = int(os.environ.get("H5TRAV_TEST_MORE", "1"))


def list_seeds(count):
    return range(count * SEED_MULTIPLIER)


def sample_cases(cases, offset):
    """Returns a fifth of `cases` per unit of H5TRAV_TEST_MORE. `offset` rotates the selection."""
    return [case for index, case in enumerate(cases, offset) if index % 5 < SEED_MULTIPLIER]


@dataclass
class CommandResult:
    # The exit status, or the negated number of the signal that terminated the process.
    status: int
    stdout: str
    stderr: str
    bytes_read: int = field(compare=False)
    peak_rss_bytes: int = field(compare=False)


@dataclass
class Tools:
    """One build of the HDF5 tools. Calling an instance runs a command line."""

    bin_directory: Path
    # The command prefix that starts a tool, such as h5trav-run.
    launcher: tuple[Path | str, ...] = ()

    def start_process(self, command_line, limits="", env=None, **popen_options):
        program, *arguments = command_line.split()
        # MALLOC_PERTURB_ keeps uninitialised or freed memory from holding the expected values by chance.
        environment = {**os.environ, "LD_LIBRARY_PATH": "", "LD_PRELOAD": "", "MALLOC_PERTURB_": "85"}
        # Importing netCDF4 sets this variable.
        environment.pop("HDF5_PLUGIN_PATH", None)
        command_prefix = [
            "prlimit",
            "--cpu=60",
            "--core=0",
            "--fsize=4000000000",
            *limits.split(),
            *self.launcher,
        ]
        return subprocess.Popen(
            [*command_prefix, self.bin_directory / program, *arguments],
            env=environment | (env or {}),
            stdin=subprocess.DEVNULL,
            **popen_options,
        )

    def __call__(self, command_line, limits="", env=None):
        """Runs `command_line`, split at whitespace, until it exits. `limits` holds options of prlimit."""
        with tempfile.TemporaryFile() as stdout_file, tempfile.TemporaryFile() as stderr_file:
            child = self.start_process(command_line, limits, env, stdout=stdout_file, stderr=stderr_file)
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
            bytes_read = int(Path(f"/proc/{child.pid}/io").read_text().split()[1])
            _, wait_status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(wait_status)
            outputs = [
                os.pread(file.fileno(), min(file.seek(0, os.SEEK_END), 1 << 26), 0).decode("latin-1")
                for file in (stdout_file, stderr_file)
            ]
        return CommandResult(child.returncode, *outputs, bytes_read, usage.ru_maxrss * 1024)


def get_library_path(release):
    return BUILD_DIRECTORY / f"lib/{release}/release/libh5trav.so"


def get_conda_build(release):
    """Returns the tools of conda-forge's `release` as a pair: stock, and with our library preloaded.

    If H5TRAV_TEST_HDF5 is set, it is the installation prefix of a later release, which replaces 2.2.0.
    """
    prefix_override = os.environ.get("H5TRAV_TEST_HDF5") if release == "2.2.0" else None
    stock = Tools(Path(prefix_override or BUILD_DIRECTORY / f"env/hdf5-{release}") / "bin")
    return stock, Tools(stock.bin_directory, (BUILD_DIRECTORY / "launcher/bin/h5trav-run",))


def preload_directly(tools, library_release):
    """Returns `tools` with the library for `library_release` in LD_PRELOAD, without the launcher."""
    return Tools(tools.bin_directory, ("env", f"LD_PRELOAD={get_library_path(library_release)}"))


def generate_file(path, shape, object_count, file_format="earliest"):
    generator = ROOT / "target/release/h5trav-gen"
    subprocess.run([generator, shape, str(object_count), file_format, path], check=True)


STOCK, SHIM = Tools(BUILD_DIRECTORY / "stock/bin"), Tools(BUILD_DIRECTORY / "shim/bin")
# (stock, ours) pairs that cover the shim, preloading, and both ABIs.
BUILD_PAIRS = [(STOCK, SHIM), get_conda_build("2.1.0"), get_conda_build("2.2.0")]
OUR_BUILDS = [ours for _, ours in BUILD_PAIRS]
PRELOADED_BUILDS = OUR_BUILDS[1:]
