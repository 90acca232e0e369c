# Ruby's linter, for the scripts of the tests and benchmarks.
.PHONY: lint-ruby
lint: lint-ruby
lint-ruby:
	@rubocop --lint --cache false --format quiet $(call files,$(CODE_FOLDERS),*.rb)
