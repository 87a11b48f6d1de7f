# make install-tools [PREFIX=<dir>] [DESTDIR=<dir>]
# make dist                              the same tools, as an archive in build/
# make conda                             a conda package, in build/conda
# make ab [FILE=my.h5] [AB="options"]     compare the stock tools with ours
# make ab-tolerances [AB="options"]      the same for each type and tolerance of h5diff
# make ab-detector [AB="options"]        the same for detector codecs and a master file
# make check                             run the unit tests, which need only cargo
# make test [ONLY="lint tools"]           run the pre-commit checks, or only the listed parts
# make test-release                       also run the slow tests, with more random seeds
# make header                             regenerate include/
# make install HDF5_DIR=<prefix> [PREFIX=<dir>] [DESTDIR=<dir>]
# make uninstall [PREFIX=<dir>] [DESTDIR=<dir>]
#
# HDF5_SOURCE=<tree or archive> replaces the pinned HDF5 source.
# CONDA_CHANNEL=<name, URL or directory> replaces conda-forge.

PREFIX ?= /usr/local

# Paths are passed to the scripts in the environment, so that neither make nor the shell expands them.
override FILE := $(value FILE)
export FILE HDF5_SOURCE CONDA_CHANNEL HDF5_DIR PREFIX DESTDIR

.PHONY: ab ab-tolerances ab-detector check test test-release header install install-tools dist conda uninstall clean

ab:
	@scripts/ab.sh $(AB)

ab-tolerances ab-detector:
	@scripts/ab-python.sh $(@:ab-%=%) $(AB)

check:
	cargo test --locked --no-default-features

test:
	@scripts/test.sh $(or $(ONLY),quick)

test-release:
	@H5TRAV_TEST_MORE=$(or $(H5TRAV_TEST_MORE),5) scripts/test.sh release

header:
	H5TRAV_WRITE_HEADERS=1 cargo test --locked --no-default-features --test headers

install install-tools dist uninstall:
	@scripts/install.sh $@

conda:
	@scripts/conda.sh

clean:
	rm -rf build target
