package nvidia

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"regexp"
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

// defineWarpgroupMMA defines the instruction of warpgroup.cl's start_products, for a tile of tokens.
func defineWarpgroupMMA(k *emit.Kernel, tokens int) {
	defineWGMMA(k, "WGMMA", tokens, fromRegisters)
}

// A wgmmaForm is the instruction's depth and types, its operands after the sums, and the inputs that $0, $1... there stand for.
type wgmmaForm struct{ types, operands, inputs string }

const ofHalves, rowsAndTile = `k16.f32." HALF_TYPE "." HALF_TYPE "`, `"r"(x.s0), "r"(x.s1), "r"(x.s2), "r"(x.s3), "l"(y)`

var (
	fromRegisters = wgmmaForm{ofHalves, "{$0, $1, $2, $3}, $4, p, 1, 1, 0", rowsAndTile}
	turned        = wgmmaForm{ofHalves, "{$0, $1, $2, $3}, $4, p, 1, 1, 1", rowsAndTile}
	fromTiles     = wgmmaForm{ofHalves, "$0, $1, p, 1, 1, 0, 0", `"l"(x), "l"(y)`}
)

// ofBytes is fromRegisters for rows and columns of int8 or uint8.
func ofBytes(rows, columns tensor.DType) wgmmaForm {
	names := map[tensor.DType]string{tensor.Int8: ".s8", tensor.Uint8: ".u8"}
	return wgmmaForm{"k32.s32" + names[rows] + names[columns], "{$0, $1, $2, $3}, $4, p", rowsAndTile}
}

// defineWGMMA spells out the instruction for so many columns, since it names each of its sums. The macro puts the
// product of x and y in c, or adds it.
func defineWGMMA(k *emit.Kernel, name string, columns int, form wgmmaForm) {
	var registers, outputs []string
	for i := range columns / 2 {
		registers, outputs = append(registers, fmt.Sprint("%", i)), append(outputs, fmt.Sprintf("SUM_OPERAND((c)[%d])", i))
	}
	operands := os.Expand(form.operands, func(input string) string { return fmt.Sprint("%", len(registers)+1+int(input[0]-'0')) })
	k.Define(emit.Macros{name + "(c, x, y, add)": fmt.Sprintf(
		`asm volatile("//sm_90a { .reg .pred p; setp.ne.b32 p, %%%d, 0; wgmma.mma_async.sync.aligned.m64n%d%s {%s}, %s; }\n" : %s : "r"((int)(add)), %s)`,
		len(registers), columns, form.types, strings.Join(registers, ", "), operands, strings.Join(outputs, ", "), form.inputs)})
}
