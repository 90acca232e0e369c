# `make compile_commands.json`, for clangd and other editors' tools. It is read off a dry run, so nothing is compiled.
.PHONY: compile_commands.json
compile_commands.json: $(GENERATED_HEADERS)
	MAKEFLAGS= make --dry-run --always-make BUILD=$(BUILD) all unit-tests $(TEST_PROGRAMS) | scripts/compile-commands >$@
