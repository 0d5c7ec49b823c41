package clbackend

import "github.com/ort-cl/ort_cl/clbackend/impl"

// overlaysFor lists the vendors' implementations that are tried before the generic ones.
func overlaysFor(impl.Device) []impl.Implementation { return nil }
