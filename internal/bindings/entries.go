package bindings

import (
	"fmt"
	"strings"
)

// Entries returns the public C functions. Each calls the Go function of its name, whose types the compiler thus checks.
func (h Header) Entries() string {
	var text strings.Builder
	fmt.Fprintf(&text, "/* %s */\n#include \"_cgo_export.h\"\n#include \"enter.h\"\n", generated)
	for _, f := range h.functions {
		var parameters, names []string
		for _, m := range f.members {
			parameters, names = append(parameters, m.cType+" "+m.name), append(names, m.name)
		}
		fmt.Fprintf(&text, "\nort_cl_status ort_cl_%s(%s) {\n  return ENTER(go%s(%s));\n}\n",
			f.name, strings.Join(parameters, ", "), camelCase(f.name), strings.Join(names, ", "))
	}
	return text.String()
}
