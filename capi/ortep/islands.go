package ortep

// #include "bridge.h"
import "C"

import (
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Round figures for a desktop's processor, and a GPU across PCI Express. Only their ratios matter.
const (
	cpuOperationsPerSecond = 50e9
	cpuBytesPerSecond      = 20e9
	copyBytesPerSecond     = 10e9
	// Each copy and each partition's run ends with a wait for the device.
	waitSeconds = 15e-6
	// A size that the graph doesn't give is taken as a modest batch or sequence.
	unknownSize, unknownRank = 64, 3
)

// products matches the operators that use each element many times.
var products = regexp.MustCompile("MatMul|Gemm|Conv|Attention|Einsum|LSTM|GRU|RNN|DFT|STFT")

// commonTypes are those for which ORT's CPU provider has nearly every operator.
var commonTypes = []tensor.DType{tensor.Float32, tensor.Float16, tensor.Int64, tensor.Int32, tensor.Int8, tensor.Uint8, tensor.Bool}

// An island is nodes that the device could run, and that only values on the host connect to any others.
type island struct {
	nodes []ref
	// copied holds the values that would pass to or from the host, by name.
	copied map[string]onnx.Type
}

func (i *island) String() string {
	return fmt.Sprintf("%d nodes from the %s that makes %q, which do too little to pay for their copies (small_islands=1 takes them)",
		len(i.nodes), getText(C.OrtApi_Node_GetOperatorType, i.nodes[0]), namesOf(outputsOf(i.nodes[0]))[0])
}

// islandsOf groups the taken nodes. nodes are in order.
func islandsOf(nodes []ref, taken map[ref]bool) (islands []*island) {
	leaders, producers, readOnHost := unionFind{}, map[string]ref{}, map[string]bool{}
	for _, node := range nodes {
		for _, name := range namesOf(present(readsOf(node))) {
			if producer := producers[name]; taken[node] && taken[producer] {
				leaders.join(node, producer)
			}
			readOnHost[name] = readOnHost[name] || !taken[node]
		}
		for _, name := range namesOf(present(outputsOf(node))) {
			producers[name] = node
		}
	}
	byLeader := map[ref]*island{}
	for _, node := range nodes {
		if !taken[node] {
			continue
		}
		i := byLeader[leaders.find(node)]
		if i == nil {
			i = &island{copied: map[string]onnx.Type{}}
			byLeader[leaders.find(node)], islands = i, append(islands, i)
		}
		i.nodes = append(i.nodes, node)
		for _, value := range present(readsOf(node)) {
			if info := describe(value); !isConstant(value) && !taken[producers[info.Name]] {
				i.copied[info.Name] = info.Type
			}
		}
		for _, value := range present(outputsOf(node)) {
			if info := describe(value); readOnHost[info.Name] || get[bool](C.OrtApi_ValueInfo_IsGraphOutput, value) {
				i.copied[info.Name] = info.Type
			}
		}
	}
	return islands
}

// paysForItsCopies takes the device's own time as nothing, so it errs toward the device.
func (i *island) paysForItsCopies() bool {
	cost := waitSeconds
	for _, value := range i.copied {
		cost += waitSeconds + bytesOf(value)/copyBytesPerSecond
	}
	for _, node := range i.nodes {
		cost -= cpuSeconds(node)
	}
	return cost < 0
}

// cpuSeconds estimates a node's time on ORT's CPU provider.
func cpuSeconds(node ref) float64 {
	op := getText(C.OrtApi_Node_GetOperatorType, node)
	// The loops are of unknown length, and their subgraphs have been passed over in the hope of taking them whole.
	if get[int](C.OrtApi_Node_GetNumSubgraphs, node) > 0 {
		return math.Inf(1)
	}
	inputs, outputs := typesOf(inputsOf(node)), typesOf(outputsOf(node))
	bytes := 0.0
	for _, value := range slices.Concat(inputs, outputs) {
		if !slices.Contains(commonTypes, value.Elem) {
			return math.Inf(1)
		}
		bytes += bytesOf(value)
	}
	switch {
	case op == "Gather" || op == "Slice" || op == "Shape": // They read no more than they write.
		return 2 * bytesOf(outputs[0]) / cpuBytesPerSecond
	case products.MatchString(op) && len(inputs) > 1:
		// Matrices of m×k, k×n and m×n elements take 2mkn operations.
		counts := make([]float64, len(inputs))
		for i, input := range inputs {
			counts[i] = elementsOf(input)
		}
		slices.Sort(counts)
		operations := 2 * math.Sqrt(counts[len(counts)-1]*counts[len(counts)-2]*elementsOf(outputs[0]))
		return operations/cpuOperationsPerSecond + bytes/cpuBytesPerSecond
	}
	return bytes / cpuBytesPerSecond
}

// present drops the optional values that are left out.
func present(values []ref) []ref {
	return slices.DeleteFunc(values, func(value ref) bool { return value == 0 })
}

func typesOf(values []ref) (types []onnx.Type) {
	for _, value := range present(values) {
		types = append(types, describe(value).Type)
	}
	return types
}

func elementsOf(t onnx.Type) float64 {
	count := 1.0
	for _, size := range guessShape(t, unknownRank, unknownSize) {
		count *= float64(size)
	}
	return count
}

func bytesOf(t onnx.Type) float64 { return elementsOf(t) * float64(t.Elem.Bits()) / 8 }

// guessShape fills in what a type doesn't declare.
func guessShape(t onnx.Type, rank, size int) []int {
	if t.HasShape {
		rank = len(t.Shape)
	}
	shape := slices.Repeat([]int{size}, rank)
	for axis, dim := range t.Shape {
		if dim.Size >= 0 {
			shape[axis] = dim.Size
		}
	}
	return shape
}

// unionFind maps a node to another in its set, and the set's leader to nothing.
type unionFind map[ref]ref

func (u unionFind) find(node ref) ref {
	if u[node] == 0 {
		return node
	}
	u[node] = u.find(u[node])
	return u[node]
}

func (u unionFind) join(a, b ref) {
	if u.find(a) != u.find(b) {
		u[u.find(a)] = u.find(b)
	}
}
