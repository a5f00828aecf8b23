# Packages and releases. The Makefile includes this.
.PHONY: dist dist/plumb image image-check chart release manifests

VERSION ?= dev
IMAGE ?= plumb

dist/plumb:
	go build -tags kustomize_disable_go_plugin_support -o $@ \
		-ldflags '-s -w -X github.com/plumbcd/plumb/internal/version.release=$(VERSION)' ./cmd/plumb

# An archive for this machine, like those of a release.
dist: dist/plumb
	tar -czf dist/plumb_$(VERSION)_$$(go env GOOS)_$$(go env GOARCH).tar.gz LICENSE -C dist plumb

# IMAGE_FLAGS=--push publishes it.
image:
	docker buildx build --build-arg VERSION=$(VERSION) --tag $(IMAGE):$(VERSION) $(or $(IMAGE_FLAGS),--load) .

# Runs the image as its Pod does. Printing the manifests needs a worker.
image-check:
	docker run --rm --read-only --cap-drop ALL --network none --entrypoint sh $(IMAGE):$(VERSION) \
		-ec 'test "$$(id -u)" = 999; git version; ssh -V; tini -s -- plumb install --offline >/dev/null'

chart:
	helm package deploy/chart --destination dist --app-version $(VERSION) \
		--version $(if $(filter v%,$(VERSION)),$(VERSION:v%=%),0.0.0)

# Publishes the archives and the chart of the tag that is checked out. VERSION must name it.
release: chart
	goreleaser release --clean

# Writes again the files of deploy/ that are made from others.
manifests:
	go test ./internal/install -run TestGeneratedFiles -count 1 -update
