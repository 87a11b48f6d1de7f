"""Each libhdf5 release contains the error messages that identify a reference to a deleted object."""

import re

import pytest

from tools import BUILD_PAIRS, ROOT

ERROR_MODULE_SOURCE = (ROOT / "src/hdf5/error.rs").read_text()
MESSAGES = re.findall(
    r'"(.+)"', re.search(r"const NO_HEADER_MESSAGES.*?= \[(.*?)\];", ERROR_MODULE_SOURCE, re.DOTALL)[1]
)


@pytest.mark.parametrize(
    "stock", [stock for stock, _ in BUILD_PAIRS], ids=lambda stock: stock.bin_directory.parent.name
)
def test_libhdf5_contains_each_message(stock):
    [library_path] = {path.resolve() for path in stock.bin_directory.parent.glob("*/libhdf5.so")}
    library_bytes = library_path.read_bytes()
    assert MESSAGES
    assert [message for message in MESSAGES if message.encode() not in library_bytes] == []
