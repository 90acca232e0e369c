# `make portable`, a tarball that needs nothing of the system, and `make deb`. Both take ARCH=x86_64 or ARCH=aarch64.
# docs/install.md describes them.
PORTABLE_NAME := heapsip-$(VERSION)-linux-$(ARCH)
PORTABLE_FOLDER := $(BUILD)/portable/$(PORTABLE_NAME)
PORTABLE_PACKAGES := scripts/packages-build.txt scripts/packages-portable.txt
STATIC_OBJECTS := $(call objects,$(call files,exporter/linkage/static,*.c))
STATIC_COMMAND := $(BUILD)/static/heapsip
DEBIAN_ARCH := $(patsubst x86_64,amd64,$(patsubst aarch64,arm64,$(ARCH)))
NATIVE_ARCH := $(shell uname -m)

# NATIVE_MAKE builds for this machine. TARGET_MAKE builds for ARCH, in TARGET_BUILD.
ifeq ($(ARCH),$(NATIVE_ARCH))
TARGET_BUILD := $(BUILD)
NATIVE_MAKE = $(MAKE)
TARGET_MAKE = $(MAKE)
else
TRIPLET := $(ARCH)-linux-gnu
SYSROOT ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/heapsip/sysroot-$(shell . /etc/os-release && echo $$VERSION_CODENAME)-$(DEBIAN_ARCH)
TARGET_BUILD := $(BUILD)/portable/$(ARCH)
TOOL_PREFIX := $(TRIPLET)-
NATIVE_MAKE = $(MAKE) ARCH=$(NATIVE_ARCH) CC=cc
TARGET_MAKE = PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
	PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/$(TRIPLET)/pkgconfig:$(SYSROOT)/usr/share/pkgconfig \
	$(MAKE) BUILD=$(TARGET_BUILD) CC=$(TRIPLET)-gcc CPPFLAGS='$(CPPFLAGS) --sysroot=$(SYSROOT)'
portable-folder: sysroot
endif

.PHONY: portable portable-folder deb sysroot deps-portable
portable: portable-folder
	tar --create --gzip --owner=0 --group=0 --numeric-owner --mode=go-w,a+rX --sort=name \
		--file=$(BUILD)/$(PORTABLE_NAME).tar.gz --directory=$(BUILD)/portable $(PORTABLE_NAME)
	@echo $(BUILD)/$(PORTABLE_NAME).tar.gz

# What `make install` gives, with the two binaries replaced. The manual page comes from running the native command.
portable-folder: | $(filter all deps deps-build deps-portable,$(MAKECMDGOALS))
	+$(TARGET_MAKE) $(TARGET_BUILD)/static/heapsip $(TARGET_BUILD)/lib/libheapsip.so
	rm -rf $(PORTABLE_FOLDER) $(PORTABLE_FOLDER).staged
	+$(NATIVE_MAKE) install PREFIX=/usr/local DESTDIR=$(PORTABLE_FOLDER).staged
	mv $(PORTABLE_FOLDER).staged/usr/local $(PORTABLE_FOLDER) && rm -r $(PORTABLE_FOLDER).staged
	$(TOOL_PREFIX)objcopy --strip-debug $(TARGET_BUILD)/static/heapsip $(PORTABLE_FOLDER)/bin/heapsip
	$(TOOL_PREFIX)objcopy --strip-debug $(TARGET_BUILD)/lib/libheapsip.so $(PORTABLE_FOLDER)/lib/libheapsip.so
	scripts/write-licenses $(PORTABLE_FOLDER)/share/doc/heapsip/licenses $(SYSROOT) <$(TARGET_BUILD)/static/archives

# The package for another CPU holds the portable binaries.
deb: $(if $(TRIPLET),portable-folder,all)
	MAKE='$(NATIVE_MAKE)' packaging/write-deb $(VERSION) $(BUILD) $(DEBIAN_ARCH) $(if $(TRIPLET),$(PORTABLE_FOLDER))

$(STATIC_OBJECTS): | $(BUILD)/packages.ok
$(STATIC_COMMAND): $(TOOL_OBJECTS) $(EXPORTER_OBJECTS) $(STATIC_OBJECTS) scripts/link-static
	@mkdir -p $(@D)
	TOOL_PREFIX=$(TOOL_PREFIX) scripts/link-static $@ $(CC) $(CFLAGS) $(LDFLAGS) \
		$(if $(TRIPLET),--sysroot=$(SYSROOT) -B$(SYSROOT)/usr/lib/$(TRIPLET)) -- $(filter %.o,$^) \
		-lmicrohttpd $(shell pkg-config --static --libs $(LINKED_PACKAGES)) -liberty -lm

sysroot: | $(filter deps deps-portable,$(MAKECMDGOALS))
	@command -v $(TRIPLET)-gcc >/dev/null || { echo "heapsip: building for $(ARCH) needs $(TRIPLET)-gcc; run" \
		"\`apt-get install gcc-$(subst _,-,$(TRIPLET)) libc6-dev-$(DEBIAN_ARCH)-cross\`" >&2; exit 1; }
	scripts/fetch-sysroot $(DEBIAN_ARCH) $(SYSROOT) $(shell grep -he '-dev$$' $(PORTABLE_PACKAGES))

deps-portable:
	scripts/deps $(PORTABLE_PACKAGES)
