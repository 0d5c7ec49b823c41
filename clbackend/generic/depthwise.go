package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A work-item computes up to depthwiseRun pixels of a row, and keeps a row of up to widestFilter taps in registers.
const depthwiseRun, widestFilter = 4, 32

func planDepthwise(p impl.Problem[ir.DepthwiseOp], dev impl.Device) (impl.Plan, error) {
	x, w, down, across := p.Operands[ir.ConvX], p.Operands[ir.ConvW], p.Op.Axes[0], p.Op.Axes[1]
	taps, static := w.Dim(1).Static()
	if !static || taps > widestFilter {
		return impl.Decline("a row of its filter doesn't fit in registers")
	}
	width, local, run := emit.Width(p.Dim(3), 4), dev.WorkGroup(groupSize/2), depthwiseRun
	if dev.CPU {
		width, local = emit.Width(p.Dim(3), 16), 1
	} else if count, static := p.Shape.Count().Static(); static && count/width < fullDevice {
		run /= 2
	}
	if across.Dilation > 1 || across.Stride >= taps || p.Dim(2).Is(1) { // Neighbours share little or nothing.
		run = 1
	}
	items := p.Shape[:2].Count().Mul(p.Dim(2).CeilDiv(run))
	if !dev.CPU {
		items = items.Mul(p.Dim(3).Div(width))
	}
	local = groupFor(items, local)
	k := templates.Kernel(local, items.CeilDiv(local), "depthwise")
	k.Define(emit.Macros{
		"ITEMS": items, "HEIGHT": p.Dim(1), "LENGTH": p.Dim(2), "CHANNELS": p.Dim(3), "WIDTH": width, "RUN": run, "EVERY_CHANNEL": dev.CPU,
		"ROWS": w.Dim(0), "ROW_STRIDE": down.Stride, "ROW_DILATION": down.Dilation, "TAPS": taps, "STRIDE": across.Stride, "DILATION": across.Dilation,
	})
	if x.Type == tensor.Float16 && !dev.CPU && !dev.UseImages {
		k.Raw("HALVES", "ushort", x) // As a product's operand is, it is stored rounded, which halves the traffic.
	}
	k.Function("load_x", 4, width, p.Op.Padded(p.Value, ir.Axis(0), ir.Axis(1), ir.Axis(2), ir.Axis(3)))
	k.Load("load_w", w, width)
	k.Store("store", p.Value, p.Shape, width)
	return impl.Plan{k}, nil
}
