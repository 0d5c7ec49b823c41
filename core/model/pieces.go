package model

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const (
	// A piece is large enough to be written efficiently, and has at least fewestUnits, which a transposed one reads
	// from each row of its source.
	pieceBytes, fewestUnits = 2 << 20, 32
	// A job's first tensor starts a page, so that a runtime can map it. Its small ones only start a cache line.
	pageBytes, lineBytes = 4096, 64
	mostWorkers          = 16
)

// fileBytes is where a new file starts. File systems serialise writes to one, so workers need several to keep busy.
var fileBytes = 1 << 30

// scratch is memory that a worker keeps from one task to the next.
type scratch [3][]byte

// inParallel does tasks on every core, and throws the first error.
func inParallel(ctx context.Context, tasks int, do func(task int, memory *scratch)) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), mostWorkers) {
		workers.Go(func() {
			var memory scratch
			for task := int(next.Add(1)) - 1; task < tasks && ctx.Err() == nil; task = int(next.Add(1)) - 1 {
				if err := status.Attempt(func() { do(task, &memory) }); err != nil {
					fail(err)
				}
			}
		})
	}
	workers.Wait()
	status.Check(context.Cause(ctx))
}

// A piece is a run of a job's units.
type piece struct {
	job
	first, count int
}

func sizeOf(t *tensor.Tensor) int { return t.Type.Bytes(t.Len()) }

// span returns where the piece lies in one of its tensors.
func (p piece) span(t *tensor.Tensor) (offset, length int) {
	each := sizeOf(t) / p.units
	return p.first * each, p.count * each
}

func piecesOf(jobs []job) (pieces []piece) {
	for _, j := range jobs {
		unit := sizeOf(j.tensors[0]) / j.units
		step := max(pieceBytes/unit, fewestUnits)
		if unit > pieceBytes {
			step = 1 // A unit may be a whole expert.
		}
		for first := 0; first < j.units; first += step {
			pieces = append(pieces, piece{j, first, min(step, j.units-first)})
		}
	}
	return pieces
}

// fillInMemory gives the jobs' tensors their data.
func fillInMemory(ctx context.Context, jobs []job) {
	for _, j := range jobs {
		for _, t := range j.tensors {
			t.Data = tensor.New(t.Type, t.Shape...).Data
		}
	}
	pieces := piecesOf(jobs)
	inParallel(ctx, len(pieces), func(i int, into *scratch) {
		p := pieces[i]
		for k, t := range p.tensors {
			offset, length := p.span(t)
			into[k] = t.Data[offset : offset+length]
		}
		p.fill(p.first, p.count, into[:len(p.tensors)])
	})
}

// layOut puts the jobs' tensors in the files model.onnx.data, model.onnx.data_1 and so on.
func layOut(jobs []job) map[*tensor.Tensor]onnx.Place {
	places, file, end := map[*tensor.Tensor]onnx.Place{}, 0, 0
	for _, j := range jobs {
		if end > 0 && end+sizeOf(j.tensors[0]) > fileBytes {
			file, end = file+1, 0
		}
		name := onnxFile + ".data"
		if file > 0 {
			name = fmt.Sprint(name, "_", file)
		}
		alignment := pageBytes
		for _, t := range j.tensors {
			places[t] = onnx.Place{File: name, Offset: (end + alignment - 1) &^ (alignment - 1)}
			end, alignment = places[t].Offset+sizeOf(t), lineBytes
		}
	}
	return places
}

// writeData does the jobs into files in dir, along with the graph's other initialisers, and returns where all are.
func writeData(ctx context.Context, dir string, graph *onnx.Graph, jobs []job) map[*tensor.Tensor]onnx.Place {
	for _, name := range slices.Sorted(maps.Keys(graph.Initializers)) {
		if t := graph.Initializers[name]; t.Data != nil {
			jobs = append(jobs, job{[]*tensor.Tensor{t}, 1, func(_, _ int, into [][]byte) { copy(into[0], t.Data) }})
		}
	}
	places, files := layOut(jobs), map[string]*os.File{}
	for _, place := range places {
		if files[place.File] == nil {
			files[place.File] = must(os.Create(filepath.Join(dir, place.File)))
			defer files[place.File].Close()
		}
	}
	// Ordering by offset deals neighbouring pieces to different files.
	pieces := piecesOf(jobs)
	position := func(p piece) int {
		offset, _ := p.span(p.tensors[0])
		return places[p.tensors[0]].Offset + offset
	}
	slices.SortStableFunc(pieces, func(a, b piece) int { return cmp.Compare(position(a), position(b)) })
	inParallel(ctx, len(pieces), func(i int, into *scratch) {
		p := pieces[i]
		for k, t := range p.tensors {
			_, length := p.span(t)
			into[k] = slices.Grow(into[k][:0], length)[:length]
		}
		p.fill(p.first, p.count, into[:len(p.tensors)])
		for k, t := range p.tensors {
			offset, _ := p.span(t)
			must(files[places[t].File].WriteAt(into[k], int64(places[t].Offset+offset)))
		}
	})
	for _, file := range files {
		status.Check(file.Close())
	}
	return places
}
