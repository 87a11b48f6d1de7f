# The parts of `make test` and `make test-release`, and the builds that each needs.
# Every target is a function of scripts/test.sh.

quick_parts := lint unit upstream tools c progress install
release_parts := launcher archive conda shim limits c-pinned storage
builds := environment release-environment stock-tools shim-tools shim-tests drop-in-tests preload runner \
	pinned-library samples

.PHONY: quick release $(quick_parts) $(release_parts) $(builds)

quick: $(quick_parts)
release: quick $(release_parts)

$(quick_parts) $(release_parts) $(builds):
	@scripts/test.sh --step $@

lint unit stock-tools preload samples release-environment: environment
# These get libhdf5's objects from the compiler cache.
shim-tools drop-in-tests: stock-tools
shim-tests: shim-tools
runner pinned-library: stock-tools

upstream: shim-tests drop-in-tests
tools: shim-tools preload runner samples
c limits: preload
c-pinned: shim-tools pinned-library
progress: shim-tools runner
install: preload runner
storage: preload runner
launcher: release-environment shim-tools preload
# Both run the same builds of `make install-tools`.
archive: install
conda: release-environment
shim: release-environment shim-tools pinned-library
