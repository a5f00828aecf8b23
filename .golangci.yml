version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  exclusions:
    presets:
      # Closing what was only read, printing, and removing temporary files.
      - std-error-handling
    rules:
      # The check knows the tags of encoding/json, not those of its second version.
      - linters: [staticcheck]
        text: 'SA5008: .*embed'

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
