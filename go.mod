module github.com/ort-cl/ort_cl

go 1.25.0

require (
	github.com/ebitengine/purego v0.11.3
	google.golang.org/protobuf v1.36.12
)
