"""Each h5repack option takes effect or is rejected, and no file other than the output is modified."""

import os
import re
import signal
import time
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from copies import assert_repack_fails, assert_repack_preserves_contents
from writer import create_base_file

from tools import BUILD_PAIRS, OUR_BUILDS


@pytest.fixture(params=OUR_BUILDS, ids=["shim", "2.1", "2.2"])
def tools(request):
    return request.param


@pytest.fixture(autouse=True)
def write_default_input(enter_temporary_directory):
    with create_base_file("in.h5") as file:
        file["alias"] = file.create_dataset("a b,c:d", data=np.arange(1000.0) / 7)


def test_invalid_option_error_names_option_and_cause(tools):
    for arguments, expected_message in [
        ("-f typo:GZIP=1", '"typo": the object does not exist in the input file'),
        ("-f /:GZIP=1", "the object is not a dataset"),
        ("-f :GZIP=1", "expected an object name before the colon"),
        ("-l p:CHUNK=1x1", "chunk rank 2 does not match dataset rank 1"),
        ("-l p:CHUNK=20", "chunk size must be <= maximum"),
        ("-f p:SOFF=2,DS", "SOFF requires an integer datatype with IN"),
        ("-b 1000", "--block"),
        ("-u in.h5", "use a larger --block"),
        ("--low=3 --high=1", "--low and --high"),
        ("-e absent.txt", '-e "absent.txt": No such file'),
        ("--verfy", "unknown option --verfy"),
    ]:
        assert_repack_fails(arguments, expected_message, tools)


def test_locked_or_truncated_input_is_reported(tools):
    with h5py.File("in.h5", "a"):
        assert_repack_fails("", "unable to lock", tools)
    os.truncate("in.h5", 3000)
    assert_repack_fails("", "truncated file", tools)


def test_options_file_accepts_bom_comments_crlf_and_quotes(tools):
    Path("options.txt").write_bytes(
        '\ufeff# Chunks\r\n-l\t"a b,c:d":CHUNK=50\r\n\r\n-f /alias:gzip=9'.encode()
    )
    assert_repack_preserves_contents("-e options.txt", tools=tools)
    with h5py.File("out.h5") as file:
        assert (file["alias"].chunks, file["alias"].compression_opts) == ((50,), 9)


def test_default_file_format_matches_stock(tools):
    stock = next(stock for stock, ours in BUILD_PAIRS if ours is tools)
    assert stock("h5repack in.h5 stock.h5").status == 0
    assert_repack_preserves_contents(tools=tools)
    assert Path("out.h5").read_bytes()[:9] == Path("stock.h5").read_bytes()[:9]


def test_user_blocks(tools):
    Path("header.txt").write_text("a header")
    assert_repack_preserves_contents("-u header.txt -b 1024", tools=tools)
    assert_repack_preserves_contents("-b 2048", "out.h5", tools, "again.h5")
    assert Path("again.h5").read_bytes()[:2052] == b"a header".ljust(2048, b"\0") + b"\x89HDF"


def test_only_explicitly_requested_lossy_filter_may_change_values(tools):
    result = tools("h5repack --verify -f alias:SOFF=2,DS -l alias:CHUNK=100 in.h5 out.h5")
    assert (
        result.status == 0 and result.stderr.count("\n") == 1 and "absolute difference 0.00" in result.stderr
    )
    os.replace("out.h5", "in.h5")
    assert_repack_fails("-l alias:CHUNK=250", "the copy would change", tools)
    assert_repack_preserves_contents("-f NONE -l alias:CHUNK=250", tools=tools)


def test_plugin_parameters_are_updated_for_new_chunk_shape(tools):
    with h5py.File("in.h5", "w") as file:
        for name, options in [("zfp", hdf5plugin.Zfp(reversible=True)), ("bits", hdf5plugin.Bitshuffle())]:
            file.create_dataset(name, data=np.arange(40000.0).reshape(200, 200), chunks=(50, 50), **options)
    command = "h5repack --verify -l CHUNK=100x100 in.h5 out.h5"
    assert tools(command, env={"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}).status == 0
    assert os.path.getsize("out.h5") < 1.5 * os.path.getsize("in.h5")


def test_prune_removes_only_dangling_links(tools):
    Path("junk.h5").write_text("no HDF5 file")
    with h5py.File("in.h5", "a") as file:
        file["gone"], file["loop"] = h5py.ExternalLink("gone.h5", "/"), h5py.SoftLink("/loop")
    assert tools("h5repack --merge --prune --verify in.h5 out.h5").stdout == "Pruned /gone.\nPruned /loop.\n"
    with h5py.File("in.h5", "a") as file:
        file["junk"] = h5py.ExternalLink("junk.h5", "/")
    assert_repack_fails("--merge --prune", 'junk.h5": file signature not found', tools)


def test_merged_soft_link_keeps_its_target(tools):
    with h5py.File("part.h5", "w") as file:
        file["p"], file["g/s"] = [7], h5py.SoftLink("/p")
    with h5py.File("in.h5", "a") as file:
        file["e"] = h5py.ExternalLink("part.h5", "/g")
    assert tools("h5repack --merge --verify in.h5 out.h5").status == 0
    with h5py.File("out.h5") as file:
        assert list(file["e/s"]) == [7]


def test_input_is_never_modified(tools):
    assert tools("h5repack --dst-vfd-name=split in.h5 sp").status == 0
    os.link("in.h5", "other.h5")
    contents_before = {path: path.read_bytes() for path in Path().iterdir()}
    for arguments in [
        "in.h5 in.h5/",
        "in.h5 other.h5",
        "--src-vfd-name=split --dst-vfd-name=split sp ./sp",
        "--src-vfd-name=split sp sp-r.h5",
    ]:
        assert tools(f"h5repack {arguments}").status == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == contents_before


def test_existing_output_keeps_its_inode(tools):
    Path("out.h5").write_bytes(bytes(10**6))
    os.link("out.h5", "other.h5")
    with open("out.h5", "rb") as open_output:
        assert_repack_preserves_contents(tools=tools)
        assert open_output.read() == Path("other.h5").read_bytes() == Path("out.h5").read_bytes()
    assert os.path.getsize("out.h5") < 10**5
    with h5py.File("out.h5"):
        assert tools("h5repack in.h5 out.h5", env={"HDF5_USE_FILE_LOCKING": "FALSE"}).status == 0


def test_signal_removes_temporary_files_of_split_driver(tools):
    with h5py.File("in.h5", "w") as file:
        file["d"] = np.random.default_rng(1).integers(0, 9, 1 << 22)
    child = tools.start_process("h5repack --dst-vfd-name=split -f GZIP=9 in.h5 sp")
    while child.poll() is None and len(list(Path().glob(".h5repack-unfinished-*/*"))) < 2:
        time.sleep(0.01)
    child.send_signal(signal.SIGTERM)
    assert child.wait() == -signal.SIGTERM and os.listdir() == ["in.h5"]


def add_virtual_dataset(path, source_path, dtype="i8"):
    with h5py.File(path, "a") as file:
        layout = h5py.VirtualLayout((4,), dtype)
        layout[:2] = h5py.VirtualSource(source_path, "p", (2,), dtype)
        file.create_virtual_dataset("view", layout)


def test_virtual_dataset_keeps_default_fill_value(tools):
    add_virtual_dataset("in.h5", ".")
    assert_repack_preserves_contents("--verify -L", tools=tools)
    with h5py.File("out.h5") as file:
        assert file["view"].id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_DEFAULT


def test_virtual_sources_must_resolve_from_output_and_are_not_overwritten(tools):
    os.mkdir("subdirectory")
    create_base_file("subdirectory/source.h5").close()
    add_virtual_dataset("subdirectory/in.h5", "source.h5")
    add_virtual_dataset("in.h5", "./in.h5")
    assert_repack_fails("--verify", "would depend on the input", tools)
    for arguments, expected_message in [
        ("--verify subdirectory/in.h5 out.h5", "would not find"),
        ("subdirectory/in.h5 subdirectory/source.h5", "would overwrite a file that stores"),
    ]:
        result = tools(f"h5repack {arguments}")
        assert result.status == 1 and expected_message in result.stderr


def test_output_must_not_be_external_storage_of_input(tools):
    with h5py.File("in.h5", "a") as file:
        file.create_dataset("raw", data=[1, 2], external=[("out.h5", 0, 16)])
    assert_repack_fails("", "would overwrite a file that stores", tools)


def test_merged_dimension_scales_stay_attached(tools):
    with create_base_file("part.h5") as file:
        file["q"].make_scale()
        file["p"].dims[0].attach_scale(file["q"])
    with h5py.File("in.h5", "w") as file:
        file["x"], file["t"] = h5py.ExternalLink("part.h5", "/p"), h5py.ExternalLink("part.h5", "/q")
    assert tools("h5repack --merge --verify in.h5 out.h5").status == 0
    with h5py.File("out.h5") as file:
        assert file["x"].dims[0][0] == file["t"]


def test_lossy_plugin_chunks_are_copied_unchanged_into_latest_format(tools):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("d", data=np.sin(np.arange(9000.0)), **hdf5plugin.SZ3(absolute=0.1))
    assert (
        tools("h5repack -L --verify in.h5 out.h5", env={"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}).status
        == 0
    )


@pytest.mark.parametrize("options", ["-S PAGE -P 1", "-S AGGR", "-S FSM_AGGR -P 1 -T 2", "-S NONE"])
def test_file_space_settings_match_stock_and_metadata_is_smaller(options):
    create_base_file("in.h5").close()
    stock, ours = BUILD_PAIRS[2]
    reports = []
    for tools, output_path in [(stock, "stock.h5"), (ours, "ours.h5")]:
        assert tools(f"h5repack {options} in.h5 {output_path}").status == 0
        reports.append(stock(f"h5stat -S -s {output_path}").stdout)
    settings = [re.findall(r"(?:persist|threshold|strategy|page size): .*", report) for report in reports]
    assert settings[0] == settings[1] and len(settings[0]) == 4
    stock_bytes, our_bytes = (int(re.search(r"File metadata: (\d+)", report)[1]) for report in reports)
    assert our_bytes < stock_bytes
