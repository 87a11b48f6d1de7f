"""Helpers for tests of the A/B benchmark runner, h5trav-ab."""

import json
import os
import subprocess
from pathlib import Path

from writer import create_base_file

from tools import ROOT, get_conda_build, get_library_path

STOCK_BIN_DIRECTORY = get_conda_build("2.2.0")[0].bin_directory


def run_ab_runner(*arguments, bin_directory=STOCK_BIN_DIRECTORY):
    """Returns the exit status, stdout, and the rows of rows.json, or stderr if that file was not written."""
    command = [
        ROOT / "target/release/h5trav-ab",
        "--peer",
        bin_directory,
        "--library",
        get_library_path("2.2.0"),
    ]
    command += ["--budget", "0", "--work", ".", "--json", "rows.json", *arguments]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    rows = json.loads(Path("rows.json").read_text()) if os.path.exists("rows.json") else result.stderr
    return result.returncode, result.stdout, rows


def create_h5ls_wrapper(script):
    """Writes in.h5, and returns a directory of tools whose h5ls runs `script` and then `$real`."""
    os.mkdir("bin")
    for tool in ("h5dump", "h5stat"):
        os.symlink(STOCK_BIN_DIRECTORY / tool, f"bin/{tool}")
    Path("bin/h5ls").write_text(f'#!/bin/sh\nreal={STOCK_BIN_DIRECTORY}/h5ls\n{script}\nexec "$real" "$@"\n')
    os.chmod("bin/h5ls", 0o755)
    create_base_file("in.h5").close()
    return "bin"
