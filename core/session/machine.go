package session

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/lower"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A machine is a worker as one lower.Call sees it. A tensor on the device has its Region in Remote.
type machine struct {
	worker *Worker
	// first is where the pool's blocks that the call has taken begin, and kept is how many the last sweep left.
	first, kept int
}

func tensorOf(v *device.Value) *tensor.Tensor {
	t := v.Tensor
	if v.OnDevice() {
		t.Remote = v.Region
	}
	return &t
}

func valueOf(t *tensor.Tensor) *device.Value {
	v := &device.Value{Tensor: *t}
	v.Region, _ = t.Remote.(device.Region)
	v.Remote = nil
	return v
}

func (r *run) call(s *segment) (_ outcome, err error) {
	defer status.Catch(&err)
	m, args, first := &machine{worker: r.worker}, r.fetchAll(s.sources), len(r.worker.pool.taken)
	if s.call.Computes != "" {
		r.worker.Activity.HostNodes[s.call.Computes] = true
	} else {
		m.uploadLarge(args)
	}
	m.first = len(r.worker.pool.taken)
	start, results := len(r.slots), s.call.Run(m, args)
	r.worker.pool.sweep(first, withoutItemsOf(args, results))
	for _, result := range results {
		r.slots = append(r.slots, valueOf(result))
	}
	return outcome{start, len(r.slots)}, nil
}

// withoutItemsOf leaves out of each sequence the items of an older one that it has grown from, which hold no new memory.
func withoutItemsOf(older, tensors []*tensor.Tensor) []*tensor.Tensor {
	rest := slices.Clone(tensors)
	for i, t := range tensors {
		for _, old := range older {
			if known := len(old.Items); known > 0 && known <= len(t.Items) && &old.Items[0] == &t.Items[0] {
				rest[i] = tensor.SequenceOf(t.Items[known:]...)
			}
		}
	}
	return rest
}

func (r *run) fetchAll(sources []ir.Value) []*tensor.Tensor {
	tensors := make([]*tensor.Tensor, len(sources))
	for i, source := range sources {
		v, err := r.fetch(source)
		status.Check(err)
		tensors[i] = tensorOf(v)
	}
	return tensors
}

// uploadLarge sends a call's arguments to the device once, instead of in each step of its loop.
func (m *machine) uploadLarge(args []*tensor.Tensor) {
	for i, arg := range args {
		if len(arg.Data) > 0 && arg.Len() > longestShape {
			v := m.take(arg.Type, arg.Shape)
			status.Check(m.worker.Queue.Write(v.Region, arg.Data))
			args[i] = tensorOf(v)
		}
	}
}

func (m *machine) take(t tensor.DType, shape []int) *device.Value {
	v, err := m.worker.pool.take(t, shape)
	status.Check(err)
	return v
}

// mostQueued bounds the steps that a loop queues without waiting, so that it can be cancelled and its faults are seen.
const mostQueued = 64

// Run implements lower.Machine.
func (m *machine) Run(f lower.Function, args ...*tensor.Tensor) []*tensor.Tensor {
	w := m.worker
	status.Check(w.Cancelled())
	w.calls++
	if w.calls%mostQueued == 0 {
		status.Check(w.Finish())
	}
	inputs := make([]*device.Value, len(args))
	for i, arg := range args {
		inputs[i] = valueOf(arg)
	}
	first, r := len(w.pool.taken), w.begin(inputs)
	defer w.end(r)
	v, err := r.reachLast(f.(*Program), nil)
	status.Check(err)
	status.Check(r.queue(v.segments[r.done].work))
	results := r.fetchAll(v.segments[r.done].sources)
	w.pool.sweep(first, withoutItemsOf(args, results))
	return results
}

// Read implements lower.Machine.
func (m *machine) Read(t *tensor.Tensor) *tensor.Tensor {
	host, err := m.worker.Contents(valueOf(t))
	status.Check(err)
	return host
}

// Stack implements lower.Machine.
func (m *machine) Stack(parts []*tensor.Tensor) *tensor.Tensor {
	first, bytes := parts[0], parts[0].Type.Bytes(parts[0].Len())
	stacked := &device.Value{Tensor: tensor.Tensor{Type: first.Type, Shape: append([]int{len(parts)}, first.Shape...)}}
	if !first.Type.Valid() || first.Type.Bits()*first.Len()%8 != 0 {
		status.Throw(status.NotImplemented, "a loop can't collect values of %s", describe(first.Type, first.Shape))
	}
	if first.Type != tensor.String {
		stacked = m.take(stacked.Type, stacked.Shape)
	}
	for i, part := range parts {
		switch from, to := valueOf(part), (device.Region{Buffer: stacked.Region.Buffer, Offset: i * bytes}); {
		case part.Type != first.Type || !slices.Equal(part.Shape, first.Shape):
			status.Throw(status.InvalidArgument, "step %d gives %s, but the first gave %s",
				i, describe(part.Type, part.Shape), describe(first.Type, first.Shape))
		case bytes == 0:
			stacked.Strings = append(stacked.Strings, part.Strings...)
		case from.OnDevice():
			status.Check(m.worker.Queue.Copy(to, from.Region, bytes))
		default:
			status.Check(m.worker.Queue.Write(to, part.Data))
		}
	}
	return tensorOf(stacked)
}

// Keep implements lower.Machine. It sweeps only when the blocks have doubled, so that a long loop takes linear time.
func (m *machine) Keep(live ...[]*tensor.Tensor) {
	if pool := &m.worker.pool; len(pool.taken)-m.first > 2*m.kept {
		pool.sweep(m.first, slices.Concat(live...))
		m.kept = len(pool.taken) - m.first
	}
}

// Draw implements lower.Machine.
func (m *machine) Draw() int64 { return m.worker.session.draws.Add(1) }
