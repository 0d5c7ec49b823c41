package plan

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTensorsThatAreAliveTogetherShareNoImage(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		tensors, sizes := make([]Tensor, 20), make([]int, 20)
		for i := range tensors {
			tensors[i], sizes[i] = Tensor{First: i, Last: i + random.IntN(5)}, 1+random.IntN(6)
		}
		layout := ArrangeWhole(tensors, sizes)
		for i, slot := range layout.Slots {
			clashes := slices.ContainsFunc(layout.Slots[i+1:min(tensors[i].Last+1, len(tensors))], func(other Slot) bool { return other.Slab == slot.Slab })
			if clashes || layout.Slabs[slot.Slab] < sizes[i] {
				t.Fatalf("tensor %d of %v, of sizes %v, has %v", i, tensors, sizes, layout)
			}
		}
	}
}

// These are the channels of MobileNetV2's first layers, in a chain where the last has a quarter of the positions.
func TestAChainTakesTwoImages(t *testing.T) {
	sizes := []int{32, 32, 16, 96, 24}
	tensors := make([]Tensor, len(sizes))
	for i := range tensors {
		tensors[i] = Tensor{First: i, Last: i + 1}
	}
	if got := ArrangeWhole(tensors, sizes).Slabs; !slices.Equal(got, []int{96, 32}) {
		t.Errorf("got images of %v", got)
	}
}
