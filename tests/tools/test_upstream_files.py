"""Compares the tools with and without our library on upstream's test files.

A difference is accepted only if docs/differences.md lists it.
"""

import itertools
import os
import re
import shutil
import signal

import pytest

from tools import HDF5_SOURCE, get_conda_build, preload_directly, sample_cases

STRUCTURE_COMMANDS = [
    "h5ls -r FILE",
    "h5ls -r -v FILE",
    "h5ls -r --follow-symlinks FILE",
    "h5dump -n 1 FILE",
    "h5dump -H -q creation_order -z descending FILE",
    "h5dump -H -x FILE",
    "h5dump -A FILE",
    "h5stat FILE",
    "h5repack --verbose -m 1 FILE out.h5",
    "h5format_convert -n -v copy.h5",
]
DATA_COMMANDS = [
    "h5ls -r -d FILE",
    "h5dump FILE",
    "h5diff -v FILE copy.h5",
    "h5diff -v --follow-symlinks FILE copy.h5",
]
# These hold gigabytes of fill values, so only their structure is compared.
HUGE_FILES = ["h5diff_dset1.h5", "h5diff_dset2.h5", "h5diff_dset3.h5", "h5repack_objs.h5", "tbigdims.h5"]
# Stock h5dump takes minutes to dump its 35,000 groups, so it is only listed.
MANY_GROUPS_FILE = "h5stat_newgrat.h5"
DAMAGED_FILE_PATTERN = re.compile("CVE|err_|_less")
OUTPUT_LIMIT = 1 << 20

FILES = {path.name: path for path in sorted(HDF5_SOURCE.glob("tools/**/*.h5"), reverse=True)}
STOCK_2_1 = get_conda_build("2.1.0")[0]
BUILD_PAIRS = {
    "LD_PRELOAD": (STOCK_2_1, preload_directly(STOCK_2_1, "2.1.0")),
    "launcher": get_conda_build("2.2.0"),
}


def list_cases():
    for file_index, name in enumerate(sorted(FILES)):
        commands = STRUCTURE_COMMANDS + DATA_COMMANDS * (name not in HUGE_FILES)
        if name == MANY_GROUPS_FILE:
            commands = [
                command for command in commands if not command.startswith("h5dump") or " -n " in command
            ]
        yield pytest.param(name, sample_cases(itertools.product(commands, BUILD_PAIRS), file_index), id=name)


@pytest.fixture(scope="module")
def files_directory(tmp_path_factory):
    """Copies the files into one directory, so that external links resolve and upstream's tree is not
    modified.
    """
    directory = tmp_path_factory.mktemp("upstream")
    for name, path in FILES.items():
        shutil.copyfile(path, directory / name)
    return directory


def normalise_output(command, stdout):
    """Returns the lines of `stdout`, without nondeterministic text and differences common to all files."""
    # Upstream prints a pointer beside some references, and eleven octal digits for a byte over 127.
    stdout = re.sub(r'\d{12,}(?=.* "/)', "", stdout)
    stdout = re.sub(r"\\37777777([0-7]{3})", lambda match: f"\\{int(match[1], 8) & 0xFF:03o}", stdout)
    # A dataset that was never written is compared as its fill values.
    ignored_pattern = r".*is an empty dataset|Some objects are not comparable|Use -c for a list of .*|-{32}"
    if " -x " in command:
        # Upstream prints uninitialised memory for a short fill value.
        ignored_pattern += r'|\s*"?-?\d+"?\s*'
    return [line for line in stdout.splitlines() if not re.fullmatch(ignored_pattern, line)]


def adds_only_external_links(stock_lines, our_lines):
    """Our h5ls also follows an external link whose object path it has already followed in another file."""
    pattern = ""
    for line in stock_lines:
        if " External Link " in line and line.endswith("{Already Visited}"):
            link, path = line.removesuffix("{Already Visited}"), line.split()[0]
            pattern += rf"{re.escape(link)}.*\n(?:{re.escape(path)}/.*\n)*"
        else:
            pattern += re.escape(line) + "\n"
    return re.fullmatch(pattern, "".join(line + "\n" for line in our_lines)) is not None


def adds_only_equal_links(stock_lines, our_lines, is_link):
    """Our h5diff also prints a row for a repeated link, with 0 differences between a file and its copy."""
    row_prefix = "    x      x    "
    new_rows = {line for line in our_lines if line.startswith(row_prefix) and line not in stock_lines}
    links = [row.removeprefix(row_prefix).strip() for row in new_rows]
    remaining_lines, is_link_report = [], False
    for line in our_lines:
        is_link_report = any(f"<{link}>" in line for link in links) or (
            is_link_report and line == "0 differences found"
        )
        if not is_link_report and line not in new_rows:
            remaining_lines.append(line)
    return remaining_lines == stock_lines and all(map(is_link, links))


def is_documented_difference(command, name, stock, ours, is_link):
    stock_lines, our_lines = (normalise_output(command, result.stdout) for result in (stock, ours))
    is_damaged = DAMAGED_FILE_PATTERN.search(name) is not None
    has_stock_aborted = stock.stdout.endswith("Error: Could not get file contents\n")
    if "h5trav-rs: cannot follow" in ours.stderr:
        return has_stock_aborted and ours.status == 2
    our_messages = [line for line in ours.stderr.splitlines() if line.startswith("h5trav-rs")]
    other_messages = [line for line in ours.stderr.splitlines() if not line.startswith("h5trav-rs")]
    is_otherwise_equal = (stock.status, stock.stderr.splitlines(), stock_lines) == (
        ours.status,
        other_messages,
        our_lines,
    )
    if our_messages and ours.status != 0 and is_otherwise_equal:
        return all(first != second for first, second in itertools.pairwise(our_messages))
    if "h5trav-rs: cannot read" in ours.stderr:
        remaining_lines = iter(our_lines)
        keeps_each_line = all(line in remaining_lines for line in stock_lines)
        return (is_damaged or has_stock_aborted) and ours.status in (1, 2) and keeps_each_line
    if command.startswith("h5repack") and stock.status != 0:
        # Upstream cannot copy revised references.
        return ours.status == 0 or (ours.status == 1 and bool(our_messages))
    if command.startswith("h5ls") and "Unable to print data" in stock.stdout:
        return ours.status == 1 and stock_lines == our_lines
    if is_damaged and stock.stderr.startswith("h5dump error: internal error"):
        # A dataset that cannot be opened is an error only if it is dumped.
        return not stock.stdout and ours.status == (not command.startswith("h5dump -n"))
    if (stock.status, stock.stderr) != (ours.status, ours.stderr):
        return False
    if "--follow-symlinks" not in command:
        return stock_lines == our_lines
    if command.startswith("h5ls"):
        return adds_only_external_links(stock_lines, our_lines)
    return adds_only_equal_links(stock_lines, our_lines, is_link)


def run_command(tools, command, name):
    """Runs `command` with a new copy.h5. Some dumps are gigabytes long, so long output is truncated."""
    # Overwriting an existing file would make the file system flush it to disk.
    for path in filter(os.path.exists, ["copy.h5", "out.h5"]):
        os.remove(path)
    shutil.copyfile(name, "copy.h5")
    result = tools(command, "" if command.startswith("h5repack") else f"--fsize={OUTPUT_LIMIT}")
    if result.status == -signal.SIGXFSZ:
        result.stdout = result.stdout[: OUTPUT_LIMIT // 2]
    return result


def dump_contents(stock, path, name):
    """Returns the exit status and output lines of stock h5dump for `path`, without the path and addresses.

    `name` is the name of the original file.
    """
    options = "-n 1" if name == MANY_GROUPS_FILE else "-A" if name in HUGE_FILES else ""
    result = stock(f"h5dump {options} {path}", f"--fsize={16 * OUTPUT_LIMIT}")
    text = result.stdout.replace(path, "FILE")
    text = re.sub(r"(DATASET|GROUP|DATATYPE|ATTRIBUTE) \d+ |#\d+", r"\1", text)
    return result.status, text[: 8 * OUTPUT_LIMIT].splitlines()


def test_upstream_files_are_found():
    assert len(FILES) > 300


@pytest.mark.parametrize(("name", "cases"), list(list_cases()))
def test_results_match_stock_or_differ_as_documented(name, cases, files_directory, monkeypatch):
    monkeypatch.chdir(files_directory)
    for template, build in cases:
        (stock, ours), command = BUILD_PAIRS[build], template.replace("FILE", name)

        def is_link(path, stock=stock):
            return re.search(" (Soft|External) Link {", stock(f"h5ls {name}{path}").stdout)

        expected, actual = run_command(stock, command, name), run_command(ours, command, name)
        if not is_documented_difference(command, name, expected, actual, is_link):
            assert actual == expected, (build, command)
        if command.startswith("h5repack") and actual.status == 0:
            assert dump_contents(stock, "out.h5", name) == dump_contents(stock, "copy.h5", name), build
