package generate

import (
	"cmp"
	"context"
	"slices"

	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A step holds the arguments of the decoder's program, so that running it again allocates nothing.
type step struct {
	inputs  []*session.Value
	outputs []session.Output
}

func scalar() *session.Value { return &session.Value{Tensor: *tensor.New(tensor.Int32)} }

func (g *Generator) runModel(tokens, logits *session.Value, caches []*session.Value, longest, total int) error {
	s := &g.step
	if s.inputs == nil {
		s.inputs = []*session.Value{inTotal: scalar(), inLongest: scalar(), inLengths: nil}
	}
	s.inputs[inTokens], s.inputs[inLengths] = tokens, g.lengths
	s.inputs[inTotal].SetInt(0, int64(total))
	s.inputs[inLongest].SetInt(0, int64(longest))
	s.inputs = append(s.inputs[:inCaches], caches...)
	s.outputs = append(s.outputs[:0], session.Output{Name: "logits", OnDevice: true, Into: logits})
	for i, v := range caches {
		s.outputs = append(s.outputs, session.Output{Name: g.model.outputs[1+i], Into: v})
	}
	return g.lane.Run(g.model.Program, s.inputs, s.outputs)
}

// decode queues the step that reads g.tokens, the new tokens number done, and leaves g.logits.
func (g *Generator) decode(longest, done int) error {
	if err := g.reserve(g.cache.batch, longest+done+1, longest+done); err != nil {
		return err
	}
	return g.runModel(g.tokens, g.logits, g.cache.values, longest, longest+done+1)
}

// readPrompts fills the cache, with room for more tokens, and leaves g.logits. Each prompt runs alone, so that none
// is padded.
func (g *Generator) readPrompts(ctx context.Context, prompts [][]int32, more int) error {
	lengths, shared := make([]int32, len(prompts)), 0
	for i, prompt := range prompts {
		lengths[i] = int32(len(prompt))
	}
	for len(prompts) == 1 && shared < min(len(g.held), len(prompts[0])-1) && g.held[shared] == prompts[0][shared] {
		shared++
	}
	g.held = nil
	if err := g.lane.Begin(ctx); err != nil {
		return err
	}
	err := cmp.Or(
		g.reserve(len(prompts), min(int(slices.Max(lengths))+more, g.context), shared),
		g.resize(&g.lengths, tensor.Int32, len(prompts)), g.resize(&g.tokens, tensor.Int32, len(prompts), 1))
	if err == nil && len(prompts) > 1 {
		err = g.lane.Queue.Write(g.lengths.Region, int32s(lengths...).Data)
	}
	for row := 0; row < len(prompts) && err == nil; row++ {
		if err = g.readPrompt(ctx, row, prompts[row], shared); err == nil {
			err = g.resize(&g.logits, tensor.Float32, len(prompts), g.lastLogits.Len())
		}
		if err == nil {
			err = g.lane.Queue.Copy(g.logits.Part(row, len(prompts)), g.lastLogits.Region, g.lastLogits.Bytes())
		}
	}
	return err
}

func (g *Generator) readPrompt(ctx context.Context, row int, prompt []int32, done int) error {
	caches := g.cache.row(row)
	for chunk := range slices.Chunk(prompt[done:], promptChunk) {
		done += len(chunk)
		tokens := &session.Value{Tensor: *tensor.Of(tensor.Int32, []int{1, len(chunk)}, chunk...)}
		err := g.runModel(tokens, g.lastLogits, caches, done, done)
		g.lastLogits = g.step.outputs[0].Into
		if err == nil && done < len(prompt) {
			err = cmp.Or(g.lane.Finish(), cancelled(ctx))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// resize gives *v a shape, and keeps its memory if it has that shape already.
func (g *Generator) resize(v **session.Value, t tensor.DType, shape ...int) (err error) {
	if *v == nil || !slices.Equal((*v).Shape, shape) {
		release(*v)
		*v, err = g.session.Allocate(t, shape)
	}
	return err
}
