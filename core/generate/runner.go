package generate

import (
	"cmp"
	"unsafe"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A runner queues one model's steps, and collects their choices.
type runner struct {
	*decoder
	session *session.Session
	worker  *session.Worker
	// slots is the memory of the recurrent states.
	cache, slots cache

	program *session.Program
	// unshared, if not empty, says why each step holds one sequence. window is 0 until the model has been traced.
	unshared string
	window   int
	samplers map[samplerKind]*session.Program
	ranker   *session.Program

	words, tokens, logits, ranks buffer
	// posted counts the steps whose choices have been posted.
	posted int
	// These are kept so that a step allocates little.
	batch            batch
	sizes, choicesAt device.Value
	inputs           []*device.Value
	outputs          []session.Output
}

func newRunner(s *session.Session, config Config) (*runner, error) {
	model, err := inspect(s.Model(), config)
	if err != nil {
		return nil, err
	}
	worker, err := s.NewWorker()
	if err != nil {
		return nil, err
	}
	r := &runner{decoder: model, session: s, worker: worker, cache: cache{infos: model.caches}, slots: cache{infos: model.states}, samplers: map[samplerKind]*session.Program{}}
	r.sizes.Tensor, r.choicesAt.Tensor = *tensor.New(tensor.Int32, batchSizes), *tensor.New(tensor.Int32)
	r.program = model.newProgram(func(t *session.Trace, in []ir.Value) ([]ir.Value, error) {
		outputs, window, err := model.traceShared(t, in)
		if err == nil && r.batch.sizes[sizeRows] > 1 { // One row of a short sequence may be traced without its window.
			r.window = window
		}
		return outputs, err
	})
	return r, nil
}

// stopSharing has the model run as it is written from now on.
func (r *runner) stopSharing(reason error) {
	r.program, r.unshared, r.window = r.newProgram(r.traceAlone), reason.Error(), 0
}

// releaseScratch waits for the steps that are using it.
func (r *runner) releaseScratch() error {
	if err := r.worker.Queue.Wait(); err != nil {
		return err
	}
	r.worker.ReleaseScratch()
	return nil
}

// releaseMemory frees all but the weights.
func (r *runner) releaseMemory() {
	r.worker.ReleaseScratch()
	r.cache.release()
	r.slots.release()
	for _, b := range []*buffer{&r.words, &r.tokens, &r.logits, &r.ranks} {
		b.release()
	}
}

func (r *runner) close() {
	r.releaseMemory()
	r.worker.Release()
}

// A buffer is device memory for values of varying shape.
type buffer struct{ device.Value }

func (b *buffer) capacity() int {
	if !b.OnDevice() {
		return 0
	}
	return b.Region.Buffer.Size()
}

// resize gives it a type and a shape. What it holds is lost if it has to grow.
func (b *buffer) resize(s *session.Session, t tensor.DType, shape ...int) error {
	if bytes := t.Bytes(tensor.Count(shape)); !b.OnDevice() || b.Region.Buffer.Size() < bytes {
		b.release()
		memory, err := s.Allocate(tensor.Uint8, []int{max(min(plan.Bucket(bytes), s.Device().MaxAlloc()), bytes)})
		if err != nil {
			return err
		}
		b.Region = memory.Region
	}
	b.Type, b.Shape = t, append(b.Shape[:0], shape...)
	return nil
}

func (b *buffer) release() {
	b.Release()
	*b = buffer{}
}

func bytesOf[T any](items []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(items))), len(items)*int(unsafe.Sizeof(*new(T))))
}

// describe makes spans the step that the next calls are about.
func (r *runner) describe(spans []span, regime int) {
	r.batch.fill(spans, regime, r.context, r.unshared != "", r.recurs())
}

// queue adds the whole step to the device's work, and returns the number to collect it by. revise, unless it is nil, is
// called while the model runs, and reports whether it has described the step's choices anew.
func (r *runner) queue(revise func() bool) (int, error) {
	defer r.worker.EndRun()
	// Prompts are queued so that they can be cancelled. A decoding step is short, and must not be waited for.
	r.worker.Unpaced = r.batch.sizes[sizeTiles] == 0
	if err := r.send(); err != nil {
		return 0, err
	}
	if err := r.runModel(r.worker.Run); err != nil {
		return 0, err
	}
	r.worker.Unpaced = true
	if revise != nil && revise() {
		if err := r.send(); err != nil {
			return 0, err
		}
	}
	if err := r.sample(r.worker.Run); err != nil {
		return 0, err
	}
	return r.post()
}

func (d *decoder) recurs() bool { return len(d.states) > 0 }

// reserveSlots gives the recurrent states at least so many.
func (r *runner) reserveSlots(count int) error {
	if !r.recurs() || count <= r.slots.pages {
		return nil
	}
	r.slots.target, r.slots.grown = count, 0
	return r.slots.grow(r.session, r.worker, 1)
}

func (r *runner) reserveInputs() error {
	if err := r.reserveSlots(fewestSlots); err != nil {
		return err
	}
	// With room for a long context's pages, the buffer seldom moves.
	const fewestWords = 1 << 12
	if err := r.words.resize(r.session, tensor.Int32, max(len(r.batch.words), fewestWords)); err != nil {
		return err
	}
	return r.tokens.resize(r.session, tensor.Int32, mostRunning)
}

func (r *runner) send() error {
	if err := r.reserveInputs(); err != nil {
		return err
	}
	if r.batch.token >= 0 {
		if err := r.worker.Queue.Write(r.tokens.Region, bytesOf([]int32{r.batch.token})); err != nil {
			return err
		}
	}
	return r.worker.Queue.Write(r.words.Region, bytesOf(r.batch.words))
}

// A runFunc is a worker's Run or its Prepare.
type runFunc func(*session.Program, []*device.Value, []session.Output) error

func (r *runner) runModel(run runFunc) error {
	copy(r.sizes.Data, bytesOf(r.batch.sizes[:]))
	r.inputs = append(append(r.inputs[:0], &r.sizes, &r.words.Value, &r.tokens.Value), r.cache.pools...)
	r.inputs = append(r.inputs, r.slots.pools...)
	r.outputs = append(r.outputs[:0], session.Output{Name: "logits", Place: func(shape []int) (*device.Value, error) {
		return &r.logits.Value, r.logits.resize(r.session, tensor.Float32, shape...)
	}})
	for i, pool := range r.inputs[inPools:] {
		r.outputs = append(r.outputs, session.Output{Name: r.decoder.outputs[1+i], Into: pool})
	}
	return run(r.program, r.inputs, r.outputs)
}

// onLogits returns a program whose first input is the logits.
func (r *runner) onLogits(trace session.Tracer) *session.Program {
	rows := onnx.Dim{Size: -1, Name: "rows"}
	return session.NewProgram([]onnx.ValueInfo{{Type: onnx.Type{Shape: []onnx.Dim{rows, {Size: r.logits.Shape[1]}}}}}, trace)
}

func (r *runner) sample(run runFunc) error {
	kind, chosen := r.batch.sampler, r.tokens.Value
	chosen.Shape = r.logits.Shape[:1]
	if r.samplers[kind] == nil {
		r.samplers[kind] = r.onLogits(kind.trace)
	}
	r.choicesAt.SetInt(0, int64(r.batch.choicesAt))
	r.inputs = append(r.inputs[:0], &r.logits.Value, &r.words.Value, &r.choicesAt)
	if kind.adjusts {
		r.inputs = append(r.inputs, &r.tokens.Value)
	}
	if err := run(r.samplers[kind], r.inputs, append(r.outputs[:0], session.Output{Into: &chosen})); err != nil || !r.batch.ranks {
		return err
	}
	if r.ranker == nil {
		r.ranker = r.onLogits(traceRanks)
	}
	if err := r.ranks.resize(r.session, tensor.Uint32, chosen.Len(), rankedTokens, 2); err != nil {
		return err
	}
	return run(r.ranker, append(r.inputs[:1], &chosen), append(r.outputs[:0], session.Output{Into: &r.ranks.Value}))
}

func (r *runner) post() (int, error) {
	r.posted++
	if r.batch.ranks {
		if err := r.worker.Queue.Post(2*r.posted+1, r.ranks.Region, r.ranks.Bytes()); err != nil {
			return 0, err
		}
	}
	return r.posted, r.worker.Queue.Post(2*r.posted, r.tokens.Region, tensor.Int32.Bytes(r.logits.Shape[0]))
}

// collect waits for a step, and fills in its choices, and its ranks unless there is no room for any.
func (r *runner) collect(number int, tokens []int32, ranks []Logprob) error {
	if len(ranks) > 0 {
		if _, err := r.worker.Queue.Collect(2*number+1, bytesOf(ranks)); err != nil {
			return err
		}
	}
	faulted, err := r.worker.Queue.Collect(2*number, bytesOf(tokens))
	if faulted {
		return cmp.Or(r.worker.Finish(), errStepFailed)
	}
	return err
}

// errStepFailed stands for a failed check whose message has been reported to a later step.
var errStepFailed = status.Errorf(status.InvalidArgument, "a check failed in the model")
