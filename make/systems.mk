# `make test-systems` runs tests/systems/*.bats, and `make test-systems-share` those of its tests that are tagged `ci`.
# tests/support/systems.bash makes and caches the other systems.
SYSTEM_TESTS := $(wildcard tests/systems/*.bats)

.PHONY: deps-systems test-systems test-systems-share
deps-systems: deps
	scripts/deps scripts/packages-systems.txt
test-systems: all test-programs
	BUILD=$(abspath $(BUILD)) tests/run $(SYSTEM_TESTS)
test-systems-share: all test-programs
	BUILD=$(abspath $(BUILD)) tests/run --tag ci $(SYSTEM_TESTS)
