version: "2"

run:
  tests: true
  build-tags: [man]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    misspell:
      ignore-rules: [mosquitto]
    depguard:
      # The layers of docs/reference/architecture.md. The longest prefix that fits an import decides.
      rules:
        internal:
          list-mode: lax
          files: ["**/internal/**", "!**/relay/internal/**", "!**/blacklist/internal/**", "!**/bench/**", "!**/internal/testing/**", "!$test"]
          deny:
            - { pkg: github.com/weir-relay/weir/, desc: internal imports nothing above it }
          allow:
            - github.com/weir-relay/weir/event
            - github.com/weir-relay/weir/filter
            - github.com/weir-relay/weir/identity$
            - github.com/weir-relay/weir/internal/
            - github.com/weir-relay/weir/pla
        client:
          list-mode: lax
          files: ["**/client/*.go", "**/client/*/*.go", "!$test"]
          deny:
            - { pkg: github.com/weir-relay/weir/, desc: the SDK needs only the bottom layer }
          allow:
            - github.com/weir-relay/weir/client
            - github.com/weir-relay/weir/event
            - github.com/weir-relay/weir/filter
            - github.com/weir-relay/weir/identity$
            - github.com/weir-relay/weir/identity/home
            - github.com/weir-relay/weir/identity/pow
            - github.com/weir-relay/weir/internal/
            - github.com/weir-relay/weir/pla
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
