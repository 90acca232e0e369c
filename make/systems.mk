# `make test-systems` runs tests/systems/*.bats, and `make test-systems-share` those of its tests that are tagged `ci`.
# tests/support/systems.bash makes and caches the other systems.
SYSTEM_TESTS = $(if $(filter file,$(origin TESTS)),$(wildcard tests/systems/*.bats),$(TESTS))

.PHONY: deps-systems test-systems test-systems-share
deps-systems: deps
	scripts/deps scripts/packages-systems.txt
test-systems test-systems-share:
	+$(PARALLEL_MAKE) all test-programs
	$(RUN_TESTS) $(if $(filter %-share,$@),--tag ci) $(SYSTEM_TESTS)
