# `make install`, `uninstall` and `dist`; docs/install.md describes them.
# The command and the library find each other as bin/../lib, so only PREFIX can be chosen.
PREFIX ?= /usr/local
# Recipes take the path from the environment, so that it may hold any character.
install uninstall: export FINAL_PREFIX = $(patsubst ~/%,$(HOME)/%,$(PREFIX))
install uninstall: export TARGET_PREFIX = $(DESTDIR)$(FINAL_PREFIX)

INSTALLED_FILES := bin/heapsip lib/libheapsip.so lib/pkgconfig/heapsip.pc include/heapsip.h share/man/man1/heapsip.1 \
	share/bash-completion/completions/heapsip share/zsh/site-functions/_heapsip lib/systemd/system/heapsip.service
TARBALL := $(BUILD)/heapsip-$(VERSION).tar.gz

.PHONY: install uninstall dist
# `install` replaces a file instead of writing into it, which would crash the processes that have the old one loaded.
install: all
	install -D -m 755 $(COMMAND) "$$TARGET_PREFIX/bin/heapsip"
	install -D -m 644 $(LIBRARY) "$$TARGET_PREFIX/lib/libheapsip.so"
	install -D -m 644 include/heapsip.h "$$TARGET_PREFIX/include/heapsip.h"
	install -D -m 644 packaging/completion.bash "$$TARGET_PREFIX/share/bash-completion/completions/heapsip"
	install -D -m 644 packaging/completion.zsh "$$TARGET_PREFIX/share/zsh/site-functions/_heapsip"
	install -D -m 644 packaging/heapsip.service "$$TARGET_PREFIX/lib/systemd/system/heapsip.service"
	install -d "$$TARGET_PREFIX/lib/pkgconfig" "$$TARGET_PREFIX/share/man/man1" "$$TARGET_PREFIX/share/doc/heapsip"
	umask 022 && sed 's/@VERSION@/$(VERSION)/' packaging/heapsip.pc.in >"$$TARGET_PREFIX/lib/pkgconfig/heapsip.pc"
	umask 022 && packaging/write-man-page $(COMMAND) >"$$TARGET_PREFIX/share/man/man1/heapsip.1"
	umask 022 && cp -R $(wildcard README.md) LICENSE docs examples "$$TARGET_PREFIX/share/doc/heapsip"
	sed -i "s|=/usr/lib/|=$$(printf %s "$$FINAL_PREFIX" | sed 's/[\&|]/\\&/g')/lib/|" \
		"$$TARGET_PREFIX/share/doc/heapsip/examples/systemd/heapsip.conf"
	chmod -R a+rX "$$TARGET_PREFIX/share/doc/heapsip"

uninstall:
	for file in $(INSTALLED_FILES); do rm -f "$$TARGET_PREFIX/$$file"; done
	rm -rf "$$TARGET_PREFIX/share/doc/heapsip"

dist:
	packaging/write-tarball $(TARBALL)

# Before anything is compiled, but after `make deps all` has installed what is missing.
$(PROFILER_OBJECTS) $(SCHEMAS) $(GENERATED_HEADERS) $(EXPORTER_OBJECTS) $(TOOL_OBJECTS): | $(BUILD)/packages.ok
$(BUILD)/packages.ok: scripts/check-build-packages | $(filter deps deps-build,$(MAKECMDGOALS))
	@scripts/check-build-packages $(CC) $(CPPFLAGS)
	@mkdir -p $(@D) && touch $@

.PHONY: lint-packaging
lint: lint-packaging
lint-packaging:
	@shellcheck packaging/write-* packaging/debian/prerm packaging/completion.bash
	@zsh -n packaging/completion.zsh
