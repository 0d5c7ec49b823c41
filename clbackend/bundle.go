package clbackend

import "github.com/ort-cl/ort_cl/clbackend/program"

// UseBundle gives the back end programs that travel with a model. Call it before anything is built.
func (b *Backend) UseBundle(bundle *program.Bundle) { b.cache.Bundle = bundle }
