.PHONY: property build test lint vet demo sandbox

MODULES := . sandbox

# Kustomize's Go plugins are never loaded, and linking for them nearly doubles the size of the program.
build:
	go build -tags kustomize_disable_go_plugin_support -o bin/plumb ./cmd/plumb

test: sandbox
	go test -timeout 20m ./...

lint:
	for module in $(MODULES); do (cd $$module && golangci-lint run --allow-serial-runners ./...) || exit; done

vet:
	for module in $(MODULES); do go -C $$module vet ./... || exit; done

# DEMO_FLAGS=--once ends the demo when it has shown everything.
demo: sandbox
	@echo "Building Plumb and the demo. The first time, this takes a few minutes."
	@$(MAKE) --silent build
	@go build -o bin/demo ./internal/demo
	@exec bin/demo $(DEMO_FLAGS)

# The cluster that the tests and the demo run against.
sandbox:
	@sandbox/build.sh

# The diff's property test at length. A seed is ten cases, and SEED=N goes on where another run ended.
SEED ?= 0
SEEDS ?= 10000
property: sandbox
	go test ./apply -run TestProperties -count 1 -timeout 0 -v -seed $(SEED) -seeds $(SEEDS)
