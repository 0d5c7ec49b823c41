// Package bindings writes the C entry points and Python's declarations from include/ort_cl.h, the C API's one source.
// Its test fails when either is out of date, and rewrites them with -update.
package bindings

import (
	"regexp"
	"strings"
)

// A Header is what the bindings need of ort_cl.h. The names of functions, structs and constants lack their prefix.
type Header struct {
	constants []constant
	handles   []string
	// structs are those whose fields are public, and functions those that return a status.
	structs, functions []declaration
}

type constant struct{ name, value string }

// A declaration's members are a struct's fields, or a function's parameters.
type declaration struct {
	name    string
	members []member
}

type member struct{ cType, name string }

var (
	commentPattern  = regexp.MustCompile(`(?s)/\*.*?\*/`)
	constantPattern = regexp.MustCompile(`\bORT_CL_(\w+) (?:= |\()?(-?\d+)`)
	handlePattern   = regexp.MustCompile(`typedef struct ort_cl_(\w+) ort_cl_`)
	structPattern   = regexp.MustCompile(`typedef struct ort_cl_(\w+) \{([^}]*);\s*\}`)
	functionPattern = regexp.MustCompile(`(?m)^ort_cl_status ort_cl_(\w+)\(([^)]*)\);`)
)

// Parse reads the header, which keeps to one member for each declarator.
func Parse(text string) Header {
	text = commentPattern.ReplaceAllString(text, "")
	h := Header{structs: declarations(structPattern, text, ";"), functions: declarations(functionPattern, text, ",")}
	for _, match := range constantPattern.FindAllStringSubmatch(text, -1) {
		h.constants = append(h.constants, constant{match[1], match[2]})
	}
	for _, match := range handlePattern.FindAllStringSubmatch(text, -1) {
		h.handles = append(h.handles, match[1])
	}
	return h
}

func declarations(pattern *regexp.Regexp, text, separator string) (all []declaration) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		d := declaration{name: match[1]}
		for part := range strings.SplitSeq(match[2], separator) {
			words := strings.Fields(part)
			d.members = append(d.members, member{strings.Join(words[:len(words)-1], " "), words[len(words)-1]})
		}
		all = append(all, d)
	}
	return all
}

// camelCase turns tensor_wrap_opencl into TensorWrapOpenCL.
func camelCase(name string) string {
	words := strings.Split(strings.ReplaceAll(name, "opencl", "openCL"), "_")
	for i, word := range words {
		words[i] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Join(words, "")
}

const generated = "Generated from include/ort_cl.h by `go test ./internal/bindings -update`. Do not edit."
