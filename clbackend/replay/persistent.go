package replay

import (
	"errors"
	"slices"
	"time"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/core/device"
)

// persistent is the command that runs steps in a persistent kernel. It takes more than one launch only when they use more
// buffers than a kernel has arguments, or more parameters than it keeps.
type persistent struct {
	steps     []device.Step
	exclusive *exclusive
	table     *mem.Slab
	instances []*cl.Kernel
	used      int
}

// A link is the steps of one launch, with the slabs and the parameters that they use.
type link struct {
	first, end int
	slabs      []*cl.Buffer
	params     []int64
	// list is where the table has params.
	list int
}

func (c *persistent) bind(r *recording, frame device.Frame) (err error) {
	if !slices.ContainsFunc(c.steps, func(step device.Step) bool { return r.moved(step, frame) }) {
		return nil
	}
	// The driver reads two rows ahead.
	words, links := make([]int64, (len(c.steps)+2)*emit.StepWords), []link{{}}
	for i, step := range c.steps {
		if l := links[len(links)-1]; len(l.slabs)+len(step.Places) > emit.MostPersistentSlabs || len(l.params)+1+kernelOf(step).Dims > emit.MostPersistentParams {
			links = append(links, link{first: i})
		}
		links[len(links)-1].add(step, frame, words[i*emit.StepWords:])
	}
	for i := range links {
		links[i].list, words = len(words), append(words, links[i].params...)
	}
	if c.table == nil {
		// No step lists more parameters than its row has words.
		if c.table, err = r.queue.Allocator.Alloc(2 * 8 * (len(c.steps) + 2) * emit.StepWords); err != nil {
			return err
		}
	}
	for i, l := range links {
		if err := c.setArguments(i, l, r); err != nil {
			return err
		}
	}
	c.used = len(links)
	return r.queue.stage.Write(c.table.Buffer, 0, bytesOf(words))
}

// add fills a step's row of the table.
func (l *link) add(step device.Step, frame device.Frame, row []int64) {
	word := func(base, offset int) int64 { return int64(base)<<emit.BaseShift | int64(offset) }
	param := func(index int) int64 {
		if !slices.Contains(l.params, int64(index)) {
			l.params = append(l.params, int64(index))
		}
		return word(emit.BaseParams+slices.Index(l.params, int64(index)), 0)
	}
	kernel := kernelOf(step)
	row[emit.WordMember], row[emit.WordCheck] = int64(kernel.Member), int64(step.Check)
	row[emit.WordGroups], row[emit.WordState] = param(step.Groups), word(emit.BaseState, 0)
	row = row[:emit.WordOperands]
	for _, place := range step.Places {
		region := frame.Places[place]
		if !slices.Contains(l.slabs, bufferOf(region)) {
			l.slabs = append(l.slabs, bufferOf(region))
		}
		row = append(row, word(emit.BaseSlabs+slices.Index(l.slabs, bufferOf(region)), region.Offset))
	}
	for dim := range kernel.Dims {
		row = append(row, param(step.Params+dim))
	}
	l.end = max(l.end, l.first) + 1
}

func (c *persistent) setArguments(i int, l link, r *recording) error {
	if i == len(c.instances) {
		kernel := kernelOf(c.steps[0])
		instance, err := kernel.Program.NewKernel(kernel.Name)
		if err != nil {
			return err
		}
		c.instances = append(c.instances, instance)
	}
	k := c.instances[i]
	err := errors.Join(
		k.SetBuffer(emit.ArgTable, c.table.Buffer), k.SetInt32(emit.ArgFirst, int32(l.first)), k.SetInt32(emit.ArgEnd, int32(l.end)),
		k.SetBuffer(emit.ArgBlock, r.block.Buffer), k.SetInt32(emit.ArgParamList, int32(l.list)),
		k.SetInt32(emit.ArgParamCount, int32(len(l.params))),
		k.SetBuffer(emit.ArgState, r.queue.state.Buffer), k.SetBuffer(emit.ArgTimes, nil))
	slabs := slices.Concat(l.slabs, make([]*cl.Buffer, emit.MostPersistentSlabs-len(l.slabs)))
	for j := 0; j < len(slabs) && err == nil; j++ {
		err = k.SetBuffer(emit.ArgSlabs+j, slabs[j])
	}
	return err
}

func (c *persistent) launch(q *cl.Queue, _ device.Frame) error {
	shape := kernelOf(c.steps[0]).Persistent
	return c.exclusive.launch(q, c.instances[:c.used], shape.Groups*shape.Local, shape.Local)
}

func (c *persistent) time(r *recording, q *cl.Queue, frame device.Frame) ([]time.Duration, error) {
	clocks := make([]int64, len(c.steps)+1)
	slab, err := r.queue.Allocator.Alloc(len(bytesOf(clocks)))
	if err != nil {
		return nil, err
	}
	defer slab.Release()
	defer c.exclusive.leave(q)
	setTimes := func(buffer *cl.Buffer) (err error) {
		for _, instance := range c.instances {
			err = errors.Join(err, instance.SetBuffer(emit.ArgTimes, buffer))
		}
		return err
	}
	if err = errors.Join(q.Zero(slab.Buffer, 0, slab.Size()), setTimes(slab.Buffer)); err == nil {
		err = errors.Join(c.launch(q, frame), q.Read(slab.Buffer, 0, bytesOf(clocks), true))
	}
	times := make([]time.Duration, len(c.steps))
	for i := range times {
		clocks[i+1] = max(clocks[i+1], clocks[i]) // A step of no work-groups leaves no time.
		times[i] = time.Duration(clocks[i+1] - clocks[i])
	}
	return times, errors.Join(err, setTimes(nil))
}

func (c *persistent) count() (string, int) { return kernelOf(c.steps[0]).Persistent.Name, c.used }

func (c *persistent) release() {
	for _, instance := range c.instances {
		instance.Release()
	}
	if c.table != nil {
		c.table.Release()
	}
}
