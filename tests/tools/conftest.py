"""Runs each test in an empty directory, and keeps the tools from inheriting ignored signals."""

import signal
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("copies", "pairs")

# `nohup` and `&` set these signals to SIG_IGN. A child process inherits SIG_IGN, but not a handler.
for signal_number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(signal_number) == signal.SIG_IGN:
        signal.signal(signal_number, lambda *_: None)


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def fault_library(tmp_path_factory):
    """Compiles faults.c, and returns the path of the shared library."""
    library_path = tmp_path_factory.mktemp("faults") / "faults.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", Path(__file__).with_name("faults.c"), "-o", library_path], check=True
    )
    return library_path
