.PHONY: property build test race lint vet demo sandbox faults soak bench screenshot

MODULES := . sandbox

# Kustomize's Go plugins are never loaded, and linking for them makes the program a third larger.
build:
	go build -tags kustomize_disable_go_plugin_support -o bin/plumb ./cmd/plumb

test: sandbox
	go test -timeout 20m ./...
	@for browser in $(CHROMIUM) chromium chromium-browser google-chrome; do command -v $$browser >/dev/null && exit; done; \
		echo "The browser tests were skipped: there is no chromium on PATH, and none in CHROMIUM."

# The race detector needs a C compiler, and makes the tests several times slower.
race: sandbox
	go test -race -timeout 60m ./...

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

# Retakes the README's picture. It needs Chromium.
screenshot: sandbox
	go test -count=1 ./internal/web -run '^TestScreenshot$$' -screenshot=$(CURDIR)/docs/screenshot.png

# The long runs of internal/fleettest, which need Linux.
FLEET = go test -count=1 -v -timeout 2h ./internal/fleettest -plumb=$(CURDIR)/bin/plumb -seed=$(SEED)
SEED = 1
SOAK = 20m
APPS = 150
IDLE = 180s

# FAULT=kill runs only the faults whose name matches.
faults: sandbox build
	$(FLEET) -faults -run 'TestFaults/$(FAULT)'

soak: sandbox build
	$(FLEET) -soak=$(SOAK) -run TestSoak

bench: sandbox build
	$(FLEET) -apps=$(APPS) -idle=$(IDLE) -run TestBench

# The cluster that the tests and the demo run against.
sandbox:
	@sandbox/build.sh

# The diff's property test at length. A seed is ten cases, and SEED=N goes on where another run ended.
SEEDS ?= 10000
property: sandbox
	go test ./apply -run TestProperties -count 1 -timeout 0 -v -seed $(SEED) -seeds $(SEEDS)

include deploy/packages.mk

# Rewrites the command reference from the help text.
.PHONY: cli-docs
cli-docs:
	go test ./internal/cli -run TestReferenceIsCurrent -count 1 -rewrite-reference
