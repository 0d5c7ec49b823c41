package nvidia

import "github.com/ort-cl/ort_cl/clbackend/impl"

var knob = impl.Knob
