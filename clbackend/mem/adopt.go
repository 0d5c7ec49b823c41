package mem

import "github.com/ort-cl/ort_cl/clbackend/cl"

// Adopt takes over a buffer that was allocated elsewhere, and so counts against no limit.
func Adopt(buffer *cl.Buffer) *Slab { return &Slab{Buffer: buffer, release: buffer.Release} }
