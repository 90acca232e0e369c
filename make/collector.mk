# The collector's long tests, of which `make test` runs a short share, and what its benchmark needs.
PUPPET := $(BUILD)/tests/programs/puppet
WITH_PUPPET = PATH=$(abspath $(BUILD))/bin:$(abspath $(dir $(PUPPET))):$$PATH LIBRARY=$(abspath $(LIBRARY))

.PHONY: test-kills test-collector-soak
test-kills: all $(PUPPET)
	$(WITH_PUPPET) /usr/bin/python3 tests/support/random_kills.py 1000
test-collector-soak: all $(PUPPET)
	$(WITH_PUPPET) /usr/bin/python3 tests/support/collector_soak.py 2000
bench-programs: $(PUPPET)
