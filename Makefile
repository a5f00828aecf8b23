.PHONY: build test lint demo sandbox

GOLANGCI_LINT ?= golangci-lint

build:
	go build -o bin/plumb ./cmd/plumb

test: sandbox
	go test -timeout 20m ./...

lint:
	$(GOLANGCI_LINT) run --allow-serial-runners ./...
	cd sandbox && $(GOLANGCI_LINT) run --allow-serial-runners ./...

# The tests and the demo make this target themselves.
sandbox:
	@sandbox/build.sh
