package bindings

import (
	"fmt"
	"slices"
	"strings"
)

const pythonHead = `"""The constants, structs and prototypes of the C API, for ctypes.

%s
"""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_float, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, ClassVar

`

const pythonSized = `

class Sized(ctypes.Structure):
    """A struct that starts with its own size."""

    _fields_: ClassVar[Sequence[Any]] = (("struct_size", c_size_t),)

    def __init__(self, **fields: Any) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **fields)
`

// Python returns the module ort_cl.abi.
func (h Header) Python() string {
	var text strings.Builder
	fmt.Fprintf(&text, pythonHead, generated)
	for _, c := range h.constants {
		fmt.Fprintf(&text, "%s = %s\n", c.name, c.value)
	}
	text.WriteString(pythonSized)
	for _, s := range h.structs {
		base, fields := "ctypes.Structure", s.members
		if fields[0].name == "struct_size" {
			base, fields = "Sized", fields[1:]
		}
		fmt.Fprintf(&text, "\n\nclass %s(%s):\n    _fields_ = (\n", camelCase(s.name), base)
		for _, field := range fields {
			fmt.Fprintf(&text, "        (%q, %s),\n", field.name, h.ctypesOf(field.cType, false))
		}
		text.WriteString("    )\n")
	}
	text.WriteString("\n\n# The arguments of each function that returns a status.\n# fmt: off\nPROTOTYPES: dict[str, list[Any]] = {\n")
	for _, f := range h.functions {
		var types []string
		for _, m := range f.members {
			types = append(types, h.ctypesOf(m.cType, true))
		}
		fmt.Fprintf(&text, "    %q: [%s],\n", f.name, strings.Join(types, ", "))
	}
	text.WriteString("}\n")
	return text.String()
}

// ctypesOf spells a C type. An argument that points to constant numbers is a c_void_p, which takes an array, bytes or
// an address. So is a string that isn't constant, since its address is needed to free it.
func (h Header) ctypesOf(cType string, argument bool) string {
	constant := strings.HasPrefix(cType, "const ")
	target, isPointer := strings.CutSuffix(strings.TrimSuffix(cType, " const"), "*")
	base := strings.TrimPrefix(target, "const ")
	name, own := strings.CutPrefix(base, "ort_cl_")
	switch {
	case !isPointer && own:
		return "c_int32"
	case !isPointer:
		return "c_" + strings.Replace(strings.TrimSuffix(base, "_t"), "size", "size_t", 1)
	case strings.Contains(base, "*"):
	case base == "char" && constant:
		return "c_char_p"
	case slices.ContainsFunc(h.structs, func(s declaration) bool { return s.name == name }):
		return "POINTER(" + camelCase(name) + ")"
	case base == "char" || base == "void" || slices.Contains(h.handles, name) || argument && constant:
		return "c_void_p"
	}
	return "POINTER(" + h.ctypesOf(target, argument) + ")"
}
