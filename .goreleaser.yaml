version: 2
project_name: plumb
# The chart is packed into dist/ first, and must outlast --clean.
dist: dist/release

builds:
  - main: ./cmd/plumb
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    tags: [kustomize_disable_go_plugin_support]
    ldflags: ["-s -w -X github.com/plumbcd/plumb/internal/version.release={{ .Tag }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - name_template: "plumb_{{ .Tag }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE]

checksum:
  name_template: checksums.txt
  extra_files: [{glob: dist/plumb-*.tgz}]

release:
  prerelease: auto
  extra_files: [{glob: dist/plumb-*.tgz}]
