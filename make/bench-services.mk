# benchmarks/services.bench needs servers that nothing else does, so they are installed only when it is to run.
.PHONY: deps-services
deps-services:
	scripts/deps scripts/packages-services.txt
bench: $(if $(filter benchmarks/services.bench,$(wildcard benchmarks/$(BENCH).bench)),deps-services)
