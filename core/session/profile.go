package session

import (
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// Kernel is one kernel's part in a run under the option profile.
type Kernel struct {
	Implementation string `json:"implementation"`
	// Declined has the reason of each implementation that was tried first.
	Declined []string `json:"declined"`
	// Nodes are those of the model that the kernel computes. Reshapes and constants need no kernel.
	Nodes   []ir.Origin    `json:"nodes"`
	Tensors []KernelTensor `json:"tensors"`
	// Nanoseconds is the time on the device.
	Nanoseconds int64 `json:"nanoseconds"`
	// Bytes and FLOPs are what the problem needs, not what the kernel does. They are 0 where the host can't know.
	Bytes int `json:"bytes"`
	FLOPs int `json:"flops"`
}

// KernelTensor is a tensor that a kernel reads or writes.
type KernelTensor struct {
	// Home is "input", "output", "weight" or "scratch".
	Home string `json:"home"`
	// Storage is the element type in memory, which may be wider than the model's.
	Storage string `json:"storage"`
	Shape   []int  `json:"shape"`
	Bytes   int    `json:"bytes"`
	Written bool   `json:"written"`
	// Image is 0 for a buffer. Otherwise it is a number that tells the tensor from the other images of its segment.
	Image int `json:"image,omitempty"`
}

// longestProfile bounds the memory that a long loop's profile takes.
const longestProfile = 100_000

// Profiling implements lower.Tracer.
func (t *Trace) Profiling() bool { return t.run.lane.session.options.Profile }

// refusals says, for the nodes whose composites were decomposed, why no written kernel took them.
type refusals map[ir.Origin]string

// noting returns the session's accepts, which under the option profile also keeps the reasons.
func (r refusals) noting(s *Session) func(ir.Value) bool {
	if !s.options.Profile {
		return s.accepts
	}
	return func(v ir.Value) bool {
		_, err := s.device.Select(v, ir.Uses{})
		if err == nil {
			return true
		}
		reason := strings.TrimSuffix(strings.Join(strings.Fields(err.Error()), " "), ":")
		for _, origin := range v.Origins(func(ir.Value) bool { return true }) {
			r[origin] = v.Op.Name() + " as a whole: " + reason
		}
		return false
	}
}

// describeSteps fills in what is the same in every run.
func (w *work) describeSteps(refused refusals) {
	stored := map[ir.Value]bool{}
	for _, t := range w.plan.Tensors {
		stored[t.Value] = true
	}
	for _, launch := range w.plan.Launches {
		nodes := launch.Subject().Origins(func(v ir.Value) bool { return stored[v] })
		declined := []string{}
		for _, node := range nodes {
			if reason := refused[node]; reason != "" && !slices.Contains(declined, reason) {
				declined = append(declined, reason)
			}
		}
		w.kernels = append(w.kernels, Kernel{
			Implementation: launch.Name(), Declined: append(declined, launch.Declined()...), Nodes: append([]ir.Origin{}, nodes...),
		})
	}
}

// launchProfiled waits for the launches, and notes their times.
func (l *Lane) launchProfiled(in *instance, env sym.Env) error {
	times, err := in.recording.Profile(in.frame, func() error { return cancellation(l.ctx) })
	for i, time := range times {
		kernel, launch := in.kernels[i], in.plan.Launches[i]
		kernel.Nanoseconds = time.Nanoseconds()
		for j, operand := range launch.Operands() {
			t := in.describeTensor(in.plan.Steps[i].Places[j], env)
			t.Written = operand.Write
			kernel.Tensors, kernel.Bytes = append(kernel.Tensors, t), kernel.Bytes+traffic(launch.Subject(), operand, t.Bytes, env)
		}
		// A problem's later launches only add up partial results.
		if i == 0 || in.plan.Launches[i-1].Subject() != launch.Subject() {
			kernel.FLOPs = flops(launch.Subject(), env)
		}
		if usesLiveLength(launch.Subject()) {
			kernel.Bytes, kernel.FLOPs = 0, 0
		}
		l.profile = append(l.profile, kernel)
	}
	return err
}

func (w *work) describeTensor(place int, env sym.Env) KernelTensor {
	t, home := &w.plan.Tensors[place], "scratch"
	switch {
	case t.Value.IsConstant():
		home = "weight"
	case w.homes[place].input >= 0:
		home = "input"
	case w.homes[place].output >= 0:
		home = "output"
	}
	described := KernelTensor{Home: home, Storage: t.Storage.String(), Shape: t.Value.Shape.Eval([]int{}, env), Bytes: t.Bytes(env)}
	if t.Image {
		described.Image = place + 1
	}
	return described
}

// traffic allows for a gather or a slice, which reads no more of a tensor than it has loads to make.
func traffic(subject ir.Value, operand device.Operand, bytes int, env sym.Env) int {
	loads := slices.DeleteFunc(subject.Body.Find(ir.KindLoad), func(load ir.Expr) bool { return load.Source().Base() != operand.Value })
	if len(loads) == 0 {
		return bytes
	}
	return min(bytes, operand.Value.Type.Compute().Bytes(len(loads)*subject.Shape.Count().Mul(subject.Over.Count()).Eval(env)))
}

// flops counts a multiplication and an addition for each term of a product.
func flops(v ir.Value, env sym.Env) int {
	var terms sym.Dim
	switch op := v.Op.(type) {
	case ir.MatMulOp:
		terms = v.Shape.Count().Mul(op.Parts).Mul(v.Operands[ir.MatMulA].Dim(-1))
	case ir.ConvOp:
		terms = v.Shape.Count().Mul(v.Operands[ir.ConvW].Shape[1:].Count())
	case ir.ReduceOp:
		if op.Combine == ir.Add && v.Body.Kind() == ir.KindApply && v.Body.Func() == ir.Mul {
			terms = v.Shape.Count().Mul(v.Over.Count())
		}
	case ir.AttentionOp:
		keys := v.Operands[ir.AttentionK]
		terms = v.Shape[:3].Count().Mul(keys.Dim(2)).Mul(keys.Dim(3).Add(v.Dim(3)))
	}
	return 2 * terms.Eval(env)
}

// usesLiveLength reports the primitives that touch as much of a cache as a length on the device says.
func usesLiveLength(v ir.Value) bool {
	_, attends := v.Op.(ir.AttentionOp)
	return attends && v.Operands[ir.AttentionStart].Exists() || v.Op == ir.CacheAppendOp{InPlace: true}
}
