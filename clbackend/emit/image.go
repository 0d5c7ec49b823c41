package emit

import (
	"fmt"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// An image holds a tensor's elements in their usual order, four to a pixel, from the pixel that its Offset names. A
// constant's image has one dimension. Any other has two, and rows whose length is a power of two.

// PixelWidth is the number of elements in a pixel. Only an accessor this wide, or wider, can store in an image.
const PixelWidth = 4

// Pixels has an entry for each operand.
func (k *Kernel) Pixels() []ir.Pixels {
	list := make([]ir.Pixels, len(k.Operands))
	for i, operand := range k.Operands {
		if !operand.Raw && k.Persistent == nil {
			list[i] = ir.WholePixels
		}
	}
	for _, f := range k.functions {
		lanes := analysis{f.rank - 1, f.width, map[ir.Expr]facts{}}
		loads := f.value.Find(ir.KindLoad)
		if f.target.Exists() {
			loads = append(loads, address(f.target).Find(ir.KindLoad)...)
			if !lanes.wholePixels(f.target) {
				list[k.operand(Operand{Value: f.target.Source()})] = ir.NoPixels
			}
		}
		for _, load := range loads {
			switch i := k.operand(Operand{Value: load.Source()}); {
			case k.Operands[i].Write: // OpenCL 1.2 has no image that is both read and written.
				list[i] = ir.NoPixels
			case !lanes.wholePixels(load):
				list[i] = min(list[i], ir.PartPixels)
			}
		}
	}
	return list
}

func (n *analysis) wholePixels(load ir.Expr) bool {
	return n.width >= PixelWidth && n.of(address(load)).spread == consecutive
}

// pixelAt returns the arguments that name the pixel of an operand's element.
func pixelAt(operand int, v ir.Value, index string) string {
	pixel := fmt.Sprintf("a->t%d + (%s >> 2)", operand, index)
	if v.IsConstant() {
		return fmt.Sprintf("image%d, %s", operand, pixel)
	}
	return fmt.Sprintf("image%d, fold_pixel(%s, a->shift%[1]d)", operand, pixel)
}

func (w *writer) loadPixels(load ir.Expr, lanes []int) []string {
	base := load.Source().Base()
	operand, read := w.kernel.operand(Operand{Value: base}), "read_imagef(%s)"
	if base.Type == tensor.Uint8 {
		read = "convert_uchar4(read_imageui(%s))"
	}
	names, whole, pixel := w.values(address(load), lanes), len(lanes) > 1 && w.wholePixels(load), ""
	for i, index := range names {
		if !whole || i%PixelWidth == 0 {
			pixel = w.variable(TypeName(load.Type(), PixelWidth), fmt.Sprintf(read, pixelAt(operand, base, index)))
		}
		names[i] = component(pixel, PixelWidth, i%PixelWidth)
		if !whole {
			names[i] = w.variable(TypeName(load.Type(), 1), fmt.Sprintf("COMPONENT(%s, %s)", pixel, index))
		}
	}
	return names
}

func (w *writer) storePixels(target ir.Expr, values []string) {
	base, indices := target.Source().Base(), w.values(address(target), w.allLanes())
	for i := 0; i < len(values); i += PixelWidth {
		pixel := vector(target.Type(), values[i:i+PixelWidth])
		w.line("write_imagef(%s, %s);", pixelAt(w.kernel.operand(Operand{Value: base}), base, indices[i]), pixel)
	}
}

func imageDeclaration(i int, operand Operand) string {
	switch {
	case operand.Value.IsConstant():
		return fmt.Sprintf("read_only image1d_buffer_t image%d", i)
	case operand.Write:
		return fmt.Sprintf("write_only image2d_t image%d", i)
	}
	return fmt.Sprintf("read_only image2d_t image%d", i)
}

// imageFields returns an image's part of the Args, and its values: the first pixel, and the logarithm of the width.
func imageFields(i int, v ir.Value, stored tensor.DType) (fields, values string) {
	fields, values = fmt.Sprintf("  int t%d;\n", i), fmt.Sprintf("(int)(offset%d / %d)", i, stored.Bytes(PixelWidth))
	if v.IsConstant() {
		return fields, values
	}
	return fields + fmt.Sprintf("  int shift%d;\n", i), values + fmt.Sprintf(", 31 - clz(get_image_width(image%d))", i)
}
