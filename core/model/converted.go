package model

import (
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/core/tensor"
)

// A job fills tensors that are made together, such as codes and their scales. Each divides evenly into units, and fill
// makes any run of those, so that no matrix is ever whole in memory.
type job struct {
	tensors []*tensor.Tensor
	units   int
	fill    func(first, count int, into [][]byte)
}

// A filler makes the content of converted matrices.
type filler interface {
	// floats fills [rows, columns] by rows, or its transpose by columns.
	floats(m matrix, t tensor.DType, transposed bool) func(first, count int, into [][]byte)
	// blocks fills codes, scales and perhaps zero points, by rows.
	blocks(m matrix, q quantiser) func(first, count int, into [][]byte)
	// float4 fills MXFP4's codes and scales, by experts.
	float4(of stack) func(first, count int, into [][]byte)
	vector(name, suffix string, parts ...part) []float32
	array(name string, count int) []float32
}

// converted is the store whose weights are in the forms that stock ONNX Runtime runs. Its tensors have no data until
// its jobs have been done.
type converted struct {
	filler
	precision
	hidden int
	jobs   []job
}

func (s *converted) stacks(a, b role) bool { return s.bitsFor(a, s.hidden) == s.bitsFor(b, s.hidden) }

func (s *converted) add(g nodes, names []string, units int, fill func(first, count int, into [][]byte)) {
	j := job{units: units, fill: fill}
	for _, name := range names {
		j.tensors = append(j.tensors, g.Initializers[name])
	}
	s.jobs = append(s.jobs, j)
}

func (s *converted) matrix(g nodes, m matrix) weight {
	name, rows := m.scope+".weight", rowsOf(m.parts)
	if q := s.quantiser(m.role); q.bits > 0 {
		return s.quantised(g, m, q)
	}
	if m.role == table || s.weights != s.real {
		s.add(g, []string{g.initialiser(name, s.weights, nil, rows, m.columns)}, rows, s.floats(m, s.weights, false))
		return g.byRows(name, s.weights, s.real)
	}
	s.add(g, []string{g.initialiser(name, s.weights, nil, m.columns, rows)}, m.columns, s.floats(m, s.weights, true))
	return weight{
		multiply: func(scope, x string) string { return g.node("MatMul", scope, x, name) },
		lookUp:   func(scope, ids string) string { return g.node("Gather", scope, g.transpose(scope, name, 1, 0), ids) },
	}
}

func (s *converted) quantiser(r role) quantiser {
	bits := s.bitsFor(r, s.hidden)
	return quantiser{bits: bits, zeros: s.mixed && bits == 4, plain: s.plain}
}

// codes adds a matrix's codes, scales and any zero points. Their shapes begin with rows, which may be several axes.
func (s *converted) codes(g nodes, m matrix, q quantiser, rows ...int) []string {
	name, blocks := m.scope+".weight", m.columns/blockLength
	shape := func(row ...int) []int { return slices.Concat(rows, row) }
	if m.columns%blockLength != 0 {
		invalid("%s: quantising needs a multiple of %d columns, got %d; use fp16", name, blockLength, m.columns)
	}
	names := []string{
		g.initialiser(fmt.Sprint(name, "_Q", q.bits), tensor.Uint8, nil, shape(blocks, blockLength*q.bits/8)...),
		g.initialiser(name+"_scales", s.real, nil, shape(blocks)...),
	}
	if q.zeros {
		names = append(names, g.initialiser(name+"_zeros", tensor.Uint8, nil, shape((blocks+1)/2)...))
	}
	s.add(g, names, rowsOf(m.parts), s.blocks(m, q))
	return names
}

func (s *converted) quantised(g nodes, m matrix, q quantiser) weight {
	rows := rowsOf(m.parts)
	names := s.codes(g, m, q, rows)
	bits, block := integer("bits", q.bits), integer("block_size", blockLength)
	return weight{
		multiply: func(scope, x string) string {
			return g.node("MatMulNBits", scope, x, names, integer("K", m.columns), integer("N", rows), bits, block)
		},
		lookUp: func(scope, ids string) string {
			codes := g.reshape(scope, names[0], rows, m.columns*q.bits/8)
			return g.node("GatherBlockQuantized", scope, codes, ids, names[1:], bits, block, integer("gather_axis", 0), integer("quantize_axis", 1))
		},
	}
}

// checkpointFiller converts real weights. moments are from calibration, by the name of a matrix's input.
type checkpointFiller struct {
	*source
	moments map[string]*feedback
}

func (f checkpointFiller) vector(_, suffix string, parts ...part) []float32 {
	return f.source.vector(suffix, parts...)
}

// reader returns a function that fills values from a place in a matrix.
func (f checkpointFiller) reader(m matrix) func(row, column int, values []float32) {
	if m.stack != nil {
		return f.expertReader(*m.stack)
	}
	var dense []denseMatrix
	for _, p := range m.parts {
		dense = append(dense, f.dense(p, m.columns))
	}
	return func(row, column int, values []float32) {
		i := 0
		for ; row >= dense[i].rows; i++ {
			row -= dense[i].rows
		}
		dense[i].read(row, column, values)
	}
}

func (f checkpointFiller) floats(m matrix, t tensor.DType, transposed bool) func(first, count int, into [][]byte) {
	read, rows := f.reader(m), rowsOf(m.parts)
	put := func(values []float32, data []byte, index, stride int) {
		if !encodeFloats(t, values, data[t.Bytes(index):], stride) {
			notFinite(m.scope+".weight", t)
		}
	}
	return func(first, count int, into [][]byte) {
		if transposed {
			values := make([]float32, count)
			for row := range rows {
				read(row, first, values)
				put(values, into[0], row, rows)
			}
			return
		}
		values := make([]float32, m.columns)
		for row := range count {
			read(first+row, 0, values)
			put(values, into[0], row*m.columns, 1)
		}
	}
}

func (f checkpointFiller) blocks(m matrix, q quantiser) func(first, count int, into [][]byte) {
	read := f.reader(m)
	if q.bits == 4 {
		q.feedback = f.moments[m.input]
	}
	return func(first, count int, into [][]byte) {
		values, rowOf := make([]float32, m.columns), make([][]byte, len(into))
		for row := range count {
			for i, data := range into {
				rowOf[i] = data[row*len(data)/count : (row+1)*len(data)/count]
			}
			read(first+row, 0, values)
			if !q.row(values, rowOf) {
				notFinite(m.scope+".weight", tensor.Float16)
			}
		}
	}
}
