"""Installs conda packages into a directory, without a conda client and without root."""

import argparse
import asyncio
import sys
from pathlib import Path

import rattler
from rattler.exceptions import GatewayError, InstallerError, SolverError


async def create_environment(prefix: Path, specs: list[str], channel: str, cache_directory: Path) -> None:
    records = await rattler.solve(
        [channel],
        specs,
        gateway=rattler.Gateway(cache_dir=cache_directory / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache_directory / "packages", show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channel", required=True, help="a channel's name, URL or directory")
    parser.add_argument("--cache", required=True, type=Path, help="the directory for downloads")
    parser.add_argument("prefix", type=Path)
    parser.add_argument("specs", nargs="+")
    options = parser.parse_args()
    try:
        asyncio.run(create_environment(options.prefix, options.specs, options.channel, options.cache))
    except (GatewayError, InstallerError, SolverError) as error:
        sys.exit(
            f"cannot install {' '.join(options.specs)} from the channel {options.channel}: {error}\n"
            "Set CONDA_CHANNEL to another channel that has conda-forge's packages."
        )


if __name__ == "__main__":
    main()
