package clbackend

import (
	"testing"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

func TestLocalMemoryIsAsLargeAsItsDescriptionSays(t *testing.T) {
	padded := emit.Struct("Padded", emit.Vector(tensor.Uint8, 1).Field("byte").AlignedTo(4), emit.Floats(2).Field("pairs", 3), emit.Int.Field("last"))
	either := emit.Union("Either", padded.Field("padded", 3), emit.Float4.Field("quads", 2, 3), emit.Float.Field("odd", 31))
	k := emit.New(1, 1, `INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  SIZES[0] = sizeof(Padded), SIZES[1] = sizeof(Either), SIZES[2] = sizeof(Shared);
}`)
	k.Shared = emit.Shared(emit.Int.Field("first"), either.Field("either"), emit.Floats(8).Field("wide"), emit.Int.Field("last"))
	k.RawOutput("SIZES", "int", ir.Scratch(tensor.Int32, 3))
	want := tensor.Of(tensor.Int32, []int{3}, padded.Bytes(), either.Bytes(), k.Shared.Bytes())
	succeed(t, cpuProfile.open(t).runProbe(&impl.Probe{Kernel: k, Want: want.Data}))
}
