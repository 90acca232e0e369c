# The viewer's files, which the assembler embeds, and the Node tools that test and lint them. A build needs no Node.
VIEWER := exporter/render/viewer
NODE_MODULES := tests/browser/node_modules/.package-lock.json
NODE_TOOLS := tests/browser/node_modules/.bin
PRETTIER := $(NODE_TOOLS)/prettier --log-level warn --tab-width 4 --print-width 120 '$(VIEWER)/*.{js,css}' 'tests/browser/*.mjs' \
	tests/foreign/buffers.js

$(BUILD)/objects/exporter/render/assets.o: $(wildcard $(VIEWER)/*.js $(VIEWER)/*.css)

.PHONY: lint-javascript lint-types format-javascript
test-programs bench-programs: $(NODE_MODULES)
lint: lint-javascript lint-types
format: format-javascript
format-javascript: $(NODE_MODULES)
	@$(PRETTIER) --write
lint-javascript: $(NODE_MODULES)
	@$(PRETTIER) --check
	@$(NODE_TOOLS)/eslint --config tests/browser/eslint.config.mjs $(VIEWER) tests/browser
lint-types: $(NODE_MODULES)
	@$(NODE_TOOLS)/tsc --project $(VIEWER)

# Debian's npm conflicts with the package of any other Node, so an npm that is there already stays.
$(NODE_MODULES): tests/browser/package-lock.json
	command -v npm >/dev/null || scripts/deps scripts/packages-node.txt
	npm ci --prefix tests/browser
	touch $@
