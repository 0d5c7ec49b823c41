package session

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ort-cl/ort_cl/core/compile"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/execute"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/lower"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
	"github.com/ort-cl/ort_cl/internal/recent"
)

// Program is a function of tensors, and the variants of it that have been compiled for one session.
type Program struct {
	declared []onnx.ValueInfo
	tracer   Tracer
	// nested marks a loop's body or the like, whose results go to the run that called it.
	nested bool
	// appender, if not nil, is the same function with its KV caches appended to in place.
	appender *appender

	// tracing is held while a variant is made, so that two runs don't make the same one.
	tracing  sync.Mutex
	lock     sync.Mutex
	variants recent.List[*variant]
}

// mostRecent bounds the variants of a program, and the programs of a session.
const mostRecent = 64

// Tracer builds a program's graph. It runs once for each variant.
type Tracer func(t *Trace, inputs []ir.Value) ([]ir.Value, error)

// NewProgram returns a program that is compiled when it runs. The sizes that its inputs declare are constants.
func NewProgram(inputs []onnx.ValueInfo, tracer Tracer) *Program {
	return &Program{declared: inputs, tracer: tracer}
}

// A variant is a compiled program, with the assumptions under which it is right. It never changes.
//
// Tracing is deterministic, so variants with the same signature are alike up to the first guard that they answer
// differently. A run that fails a guard can therefore go on in another of them, without starting again.
type variant struct {
	scope    *sym.Scope
	inputs   signature
	segments []*segment
	// aliases has, for each output, the input whose memory it is written to, or overlapping, or -1.
	aliases []int
	// unbuilt, unless nil, waits for the last segment's kernels.
	unbuilt atomic.Pointer[func() error]
}

// A segment computes some values. Unless it is the last, it then reads sizes from one, or gives them to a call.
type segment struct {
	// ready is the point up to which the scope must be bound.
	ready sym.Mark
	// work is nil if the device has nothing to do. Except in a run's last segment, its outputs become the next slots.
	work *compile.Work
	// sources give the values from the slots, as views or by shape arithmetic. In a run's last segment they stand
	// only for the outputs that aren't numbers.
	sources []ir.Value
	call    *lower.Call
	// returned describes the call's results, which become the next slots.
	returned signature
}

// A signature describes a list of values. Its symbols are numbered from 0.
type signature []valueSignature

type valueSignature struct {
	dtype tensor.DType
	dims  []extent
}

// An extent is a symbol, or where that is -1, a constant.
type extent struct{ symbol, constant int }

// isSpecial reports the sizes that change what a graph does, by broadcasting or by being empty. They are never symbols.
func isSpecial(size int) bool { return size <= 1 }

// signatureOf gives dimensions one symbol if they are declared with the same name and have the same size.
func signatureOf(values []*device.Value, declared []onnx.ValueInfo) signature {
	s, named, symbols := make(signature, len(values)), map[onnx.Dim]int{}, 0
	for i, v := range values {
		s[i].dtype = v.Type
		for axis, size := range v.Shape {
			dim := onnx.Dim{Size: -1}
			if i < len(declared) && axis < len(declared[i].Type.Shape) {
				dim = declared[i].Type.Shape[axis]
			}
			if dim.Size >= 0 || isSpecial(size) {
				s[i].dims = append(s[i].dims, extent{-1, size})
				continue
			}
			dim.Size = size
			if _, known := named[dim]; !known || dim.Name == "" {
				named[dim], symbols = symbols, symbols+1
			}
			s[i].dims = append(s[i].dims, extent{symbol: named[dim]})
		}
	}
	return s
}

// bind reports whether values fit, and returns the symbols' sizes in the memory of sizes.
func (s signature) bind(values []*device.Value, sizes []int) ([]int, bool) {
	sizes = sizes[:0]
	if len(values) != len(s) {
		return sizes, false
	}
	for i, v := range values {
		if v.Type != s[i].dtype || len(v.Shape) != len(s[i].dims) {
			return sizes, false
		}
		for axis, size := range v.Shape {
			dim := s[i].dims[axis]
			if dim.symbol == len(sizes) {
				sizes = append(sizes, size)
			}
			if dim.symbol < 0 && size != dim.constant || dim.symbol >= 0 && (isSpecial(size) || size != sizes[dim.symbol]) {
				return sizes, false
			}
		}
	}
	return sizes, true
}

func (s signature) equal(other signature) bool {
	return slices.EqualFunc(s, other, func(a, b valueSignature) bool { return a.dtype == b.dtype && slices.Equal(a.dims, b.dims) })
}

// overlapping is the alias of an output that shares memory with an input, but doesn't start where that does.
const overlapping = math.MaxInt

func aliasOf(output Output, inputs []*device.Value) int {
	into, alias := output.Into, -1
	if into == nil || !into.OnDevice() {
		return alias
	}
	for i, input := range inputs {
		if input.Region == into.Region {
			return i
		}
		if input.OnDevice() && overlap(input, into) {
			alias = overlapping
		}
	}
	return alias
}

// overlap sees through sub-buffers.
func overlap(a, b *device.Value) bool {
	memoryA, originA := a.Region.Buffer.Whole()
	memoryB, originB := b.Region.Buffer.Whole()
	gap := originB + b.Region.Offset - originA - a.Region.Offset
	return memoryA == memoryB && gap < a.Bytes() && -gap < b.Bytes()
}

// variantFor finds or makes a variant in which a run can go on, having begun in previous unless that is nil. It leaves
// the run bound to it. Making one takes the run on to the last segment.
func (p *Program) variantFor(r *run, previous *variant, outputs []Output) (*variant, error) {
	if r.done == 0 {
		previous = nil
	}
	if v, err := p.find(r, previous, outputs); v != nil || err != nil {
		return v, err
	}
	if err := r.worker.Lock(&p.tracing); err != nil {
		return nil, err
	}
	defer p.tracing.Unlock()
	if v, err := p.find(r, previous, outputs); v != nil || err != nil {
		return v, err
	}
	if r.worker.BeforeTracing != nil {
		r.worker.BeforeTracing()
	}
	v, err := p.trace(r, previous, outputs)
	if err != nil {
		return nil, err
	}
	p.lock.Lock()
	defer p.lock.Unlock()
	p.variants.Add(v, mostRecent)
	_, err = r.follows(v, outputs)
	return v, err
}

// await waits for a variant that was made ahead, and drops it if its kernels weren't built. That may have been long ago,
// so the run makes it again, and meets any failure that lasts.
func (p *Program) await(w *Worker, v *variant) (built bool) {
	wait := v.unbuilt.Load()
	if wait == nil || w.Ahead {
		return true
	}
	defer w.session.timeCompiling(time.Now())
	if w.BeforeTracing != nil {
		w.BeforeTracing()
	}
	_, err := execute.Abandonable(w.Executor, func(context.Context) (any, error) { return nil, (*wait)() })
	if err == nil {
		v.unbuilt.Store(nil)
		return true
	}
	status.Logf(status.Info, "dropping what was compiled ahead: %v", err)
	p.lock.Lock()
	defer p.lock.Unlock()
	p.variants = slices.DeleteFunc(p.variants, func(other *variant) bool { return other == v })
	return false
}

func (p *Program) find(r *run, previous *variant, outputs []Output) (v *variant, err error) {
	p.lock.Lock()
	defer p.lock.Unlock()
	v, _ = p.variants.Find(func(v *variant) (holds bool) {
		if err == nil && (previous == nil || v.inputs.equal(previous.inputs)) {
			holds, err = r.follows(v, outputs)
		}
		return holds
	})
	return v, err
}
