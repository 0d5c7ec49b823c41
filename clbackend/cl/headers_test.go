package cl

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
)

// The binding is built without Khronos's headers, so where they are installed it is compared with them.
func header(t *testing.T, names ...string) (text string) {
	for _, name := range names {
		data, err := os.ReadFile("/usr/include/CL/" + name)
		if err != nil {
			t.Skip("install opencl-c-headers to compare the binding with them")
		}
		text += string(data)
	}
	return text
}

func TestDispatchTableMatchesTheHeader(t *testing.T) {
	table := regexp.MustCompile(`(?s)struct _cl_icd_dispatch \{.*?\} cl_icd_dispatch`).FindString(header(t, "cl_icd.h"))
	var slots []string
	for _, found := range regexp.MustCompile(`(cl\w+);`).FindAllStringSubmatch(table, -1) {
		if !slices.Contains(slots, found[1]) { // Newer headers name a slot again in an #else.
			slots = append(slots, found[1])
		}
	}
	for f, name := range functionNames[:firstExtension] {
		if name != "" && slots[f] != name {
			t.Errorf("slot %d is %s, not %s", f, slots[f], name)
		}
	}
}

func TestErrorNamesMatchTheHeader(t *testing.T) {
	text := header(t, "cl.h", "cl_ext.h")
	for code, name := range errorNames {
		if !regexp.MustCompile(`#define CL_` + name + ` +` + strconv.Itoa(int(code)) + `\b`).MatchString(text) {
			t.Errorf("CL_%s isn't %d", name, code)
		}
	}
}
