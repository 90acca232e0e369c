# libheapsip.so, the part that runs inside the host. It links libc alone.
ARCH := $(or $(ARCH),$(firstword $(subst -, ,$(shell command -v $(CC) >/dev/null && $(CC) -dumpmachine))))
CPU_FOLDER := profiler/arch/$(ARCH)
$(if $(wildcard $(CPU_FOLDER)),,$(error heapsip has no port to the CPU $(ARCH)))
LANGUAGE += -DHS_CPU_HEADER='"$(CPU_FOLDER)/cpu.h"'
PROFILER_SOURCES := $(filter-out profiler/arch/%,$(call files,profiler,*.c)) $(call files,$(CPU_FOLDER),*.[cS])
PROFILER_OBJECTS := $(call objects,$(PROFILER_SOURCES))
# The hooks rely on tail calls, so they are optimised whatever CFLAGS says.
PROFILER_FLAGS := -O2 -fPIC -fvisibility=hidden -ftls-model=initial-exec -fno-plt -fasynchronous-unwind-tables \
	-fno-stack-protector -fcf-protection=none -U_FORTIFY_SOURCE -fno-lto

$(BUILD)/objects/profiler/%.o: profiler/%.c
	@mkdir -p $(@D)
	$(COMPILE) $(PROFILER_FLAGS) -c -o $@ $<
$(BUILD)/objects/profiler/%.o: profiler/%.S
	@mkdir -p $(@D)
	$(COMPILE) -fPIC -c -o $@ $<

# Redirections write to our own symbol table, which a ban on writable code would forbid if it shared pages with code.
# Sorting puts HS_LARGE variables last.
$(LIBRARY): $(PROFILER_OBJECTS) profiler/exports.map
	@mkdir -p $(@D)
	$(CC) -shared $(LDFLAGS) -Wl,-z,now,-z,relro,-z,nodelete,-z,defs,-z,noexecstack,-soname,libheapsip.so \
		-Wl,-z,separate-code,--sort-section=name -Wl,--version-script=profiler/exports.map -o $@ $(PROFILER_OBJECTS)
