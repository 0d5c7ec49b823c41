package generate

import "github.com/ort-cl/ort_cl/core/status"

// With fewer compilers, the kernels that a step waits for would have to share them with those that it doesn't need.
const fewestCompilers = 4

// orderAhead orders the kernels of the step that has been described. If they have to be compiled, it also orders those
// that an answer needs for decoding and for checking drafts, so that it waits once and not for each in turn.
func (g *Generator) orderAhead(regime int) error {
	r, dev := g.model, g.model.session.Device()
	if r.unshared != "" || dev.Counters().Compilers < fewestCompilers {
		return nil
	}
	r.worker.Ahead = true
	defer func() { r.worker.Ahead = false }()
	if err := r.prepare(); err != nil || dev.Counters().Compiling == 0 {
		return err
	}

	own, drafts := r.batch, g.speculate
	r.batch = batch{}
	defer func() { r.batch = own }()
	if r.recurs() {
		drafts = 0
	}
	for rows := 1; rows <= min(1+drafts, g.scheduler.Rows); rows++ {
		r.describe(r.stepsOf(rows)[0], regime)
		r.batch.sampler, r.batch.ranks = own.sampler, own.ranks
		if err := r.prepare(); err != nil {
			// A step that has these rows will meet the error itself, and none may come.
			status.Logf(status.Debug, "steps of %d rows aren't compiled ahead: %v", rows, err)
			break
		}
	}
	return r.worker.Cancelled()
}

// prepare makes the variants of the step that has been described.
func (r *runner) prepare() error {
	if err := r.reserveInputs(); err != nil {
		return err
	}
	if err := r.runModel(r.worker.Prepare); err != nil {
		return err
	}
	return r.sample(r.worker.Prepare)
}
