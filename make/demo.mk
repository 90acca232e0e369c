# `make demo` records examples/shop.cc, which leaks, and leaves its pictures in $(BUILD)/demo.
SHOP := $(BUILD)/examples/shop

.PHONY: demo
demo: all $(SHOP)
	@scripts/demo $(BUILD)
test-programs: $(SHOP)

$(SHOP): examples/shop.cc
	@mkdir -p $(@D)
	$(CXX) -std=gnu++17 -O2 -g $(WARNINGS) -ffile-prefix-map=$(CURDIR)=. -o $@ $< -lz
