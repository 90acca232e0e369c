# The exporter, a static library, and the `heapsip` command on top of it.
# pkg-config runs when a recipe does, so that `make deps all` works on a bare machine.
LINKED_PACKAGES := glib-2.0 jansson libprotobuf-c libdw libelf liblzma libzstd zlib
EXPORTER_FLAGS = -I$(BUILD)/generated $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LINKED_PACKAGES)))
EXPORTER_LIBRARIES = -Wl,--as-needed $(shell pkg-config --libs $(LINKED_PACKAGES)) -liberty -lm

SCHEMAS := $(patsubst %.proto,$(BUILD)/generated/%.pb-c.c,$(call files,exporter,*.proto))
GENERATED_HEADERS := $(SCHEMAS:.c=.h)
LANGUAGE += -DHS_EXPORTER_CPU_HEADER='"exporter/arch/$(ARCH)/cpu.h"'
EXPORTER_SOURCES := $(filter-out exporter/arch/% exporter/linkage/%,$(call files,exporter,*.c)) \
	$(call files,exporter/arch/$(ARCH),*.c)
EXPORTER_OBJECTS := $(call objects,$(EXPORTER_SOURCES) profiler/ledger/settings.c) $(SCHEMAS:.c=.o)
# make/portable.mk links the command with the other folder of exporter/linkage/.
DYNAMIC_OBJECTS := $(call objects,$(call files,exporter/linkage/dynamic,*.c))
TOOL_OBJECTS := $(call objects,$(call files,tools,*.c))
EXPORTER := $(BUILD)/objects/libexporter.a

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: %.proto
	@mkdir -p $(@D)
	protoc-c --c_out=$(BUILD)/generated $<
$(BUILD)/generated/%.o: $(BUILD)/generated/%.c
	$(COMPILE) $(EXPORTER_FLAGS) -c -o $@ $<
$(BUILD)/objects/%.o: %.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(COMPILE) $(EXPORTER_FLAGS) -c -o $@ $<
# Its code is copied into another process, so CFLAGS must add no instrumentation, and the compiler no call or constant.
$(BUILD)/objects/exporter/launch/attach/errand.o: exporter/launch/attach/errand.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O1 -fPIC -ffreestanding -fno-stack-protector -fno-jump-tables -MMD -MP -c -o $@ $<

$(EXPORTER): $(EXPORTER_OBJECTS) $(DYNAMIC_OBJECTS)
	rm -f $@ && $(AR) qcs $@ $^
$(COMMAND): $(TOOL_OBJECTS) $(EXPORTER)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(EXPORTER_LIBRARIES)
