package main

// #include "bridge.h"
import "C"

import ortcl "github.com/ort-cl/ort_cl"

//export goModelFiles
func goModelFiles(path *C.const_char, result **C.char) C.ort_cl_status {
	return enter(func(*call) {
		clearResult(result, "json")
		*result = toJSON(map[string][]string{"external_data": append([]string{}, must(ortcl.ExternalFiles(text(path, "path")))...)})
	})
}
