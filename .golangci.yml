version: "2"

linters:
  default: standard
  enable: [copyloopvar, errorlint, gocritic, intrange, nolintlint, unconvert, unparam, usetesting, wastedassign]
  settings:
    gocritic:
      # cgo's generated code trips these.
      disabled-checks: [dupSubExpr, underef]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
