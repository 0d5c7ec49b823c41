package nvidia

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// The driver compiles for sm_90, which lacks wgmma and allows 48 KiB of local memory. But its binaries are PTX text.
// So kernels hide what needs sm_90a in PTX comments, and this edit changes the target and uncovers them.
// Until then a kernel exits at once, which spares the driver from assembling it twice.
var hopperEdit = emit.Edit{Key: "sm_90a/2", Apply: func(binary []byte) ([]byte, error) {
	if !hopperTarget.Match(binary) {
		return nil, errors.New("the program's binary is not PTX for sm_90")
	}
	binary = hopperTarget.ReplaceAll(binary, []byte(".target sm_90a"))
	binary = bytes.ReplaceAll(binary, []byte("exit; //unedited"), nil)
	return bytes.ReplaceAll(binary, []byte("//sm_90a "), nil), nil
}}

var hopperTarget = regexp.MustCompile(`\.target sm_90\b`)

func probeHopper(dev impl.Device) *impl.Probe {
	const local, tokens = 4 * warpSize, 64
	if dev.ComputeCapability != hopper {
		return nil
	}
	k := newKernel(dev, tensor.Float16, local, 1, true, "warpgroup", "probe")
	k.Shared = emit.Shared(emit.Uint4.Field("vectors", largeLocalMem/emit.Uint4.Bytes()))
	k.Define(emit.Macros{"TOKENS": tokens, "BYTES": largeLocalMem})
	defineWarpgroupMMA(k, tokens)
	k.RawOutput("RESULT", "float", ir.Scratch(tensor.Float32, local))
	// The last column that a work-item holds sums 16 products of 1 with that token's number.
	want := tensor.New(tensor.Float32, local)
	for i := range local {
		want.SetFloat(i, float64(16*(tokens-7+2*(i%4))))
	}
	return &impl.Probe{What: "wgmma", Kernel: k, Want: want.Data}
}

// defineWarpgroupMMA spells out the instruction for a tile of tokens, since it names each of its sums.
func defineWarpgroupMMA(k *emit.Kernel, tokens int) {
	sums := tokens / 2
	var registers, outputs []string
	for i := range sums + 5 {
		registers, outputs = append(registers, fmt.Sprintf("%%%d", i)), append(outputs, fmt.Sprintf(`"+f"(c[%d])`, i))
	}
	list := func(items []string) string { return strings.Join(items, ", ") }
	groups := slices.Collect(slices.Chunk(registers[sums:], 4))
	k.Define(emit.Macros{"WGMMA(c, w, tile)": fmt.Sprintf(
		`asm volatile("//sm_90a wgmma.mma_async.sync.aligned.m64n%dk16.f32." HALF_TYPE "." HALF_TYPE " {%s}, {%s}, %s, 1, 1, 1, 0;\n" : %s : `+
			`"r"(w.s0), "r"(w.s1), "r"(w.s2), "r"(w.s3), "l"(tile))`,
		tokens, list(registers[:sums]), list(groups[0]), groups[1][0], list(outputs[:sums]))})
}
