# Linters for the Ruby, Rust, Crystal, Erlang, Go and Java programs of the tests and benchmarks.
.PHONY: lint-ruby lint-rust lint-crystal lint-erlang lint-go lint-java
lint: lint-ruby lint-rust lint-crystal lint-erlang lint-go lint-java
lint-ruby:
	@rubocop --lint --cache false --format quiet $(call files,$(CODE_FOLDERS),*.rb)
# Debian's, because a newer toolchain on the PATH has other rules.
lint-rust:
	@/usr/bin/rustfmt --check --config max_width=120,use_small_heuristics=Max $(call files,$(CODE_FOLDERS),*.rs)
	@for file in $(call files,$(CODE_FOLDERS),*.rs); do \
		MAKEFLAGS= /usr/bin/clippy-driver --sysroot /usr -D warnings --emit metadata --out-dir $(BUILD)/lint $$file || exit; \
	done
lint-crystal:
	@crystal tool format --check $(call files,$(CODE_FOLDERS),*.cr)
lint-erlang:
	@erlc -Werror +strong_validation +warn_unused_import +warn_export_vars $(call files,$(CODE_FOLDERS),*.erl)
lint-go:
	@! gofmt -d $(call files,$(CODE_FOLDERS),*.go) 2>&1 | grep .
	@for file in $(call files,$(CODE_FOLDERS),*.go); do go vet $$file || exit; done
lint-java:
	@javac -Xlint:all -Werror -d $(BUILD)/lint/java $(call files,$(CODE_FOLDERS),*.java)
