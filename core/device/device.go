// Package device is the small interface that a back end implements.
package device

import (
	"context"
	"errors"
	"time"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Device compiles and runs primitives. It is safe for concurrent use.
type Device interface {
	Name() string
	// MaxAlloc is the size of the largest Buffer.
	MaxAlloc() int
	Target() ir.Target
	// Memory is about the most that all Buffers together may take.
	Memory() int
	Alloc(bytes int) (Buffer, error)
	Images() Images
	// AllocImage returns a 2-D image of float32s. Where images are Shared it is a slab, for tensors of any kind.
	AllocImage(bytes int) (Buffer, error)
	NewQueue() (Queue, error)
	// Select returns the launches that compute v, or an error that says why every implementation declined.
	Select(v ir.Value, uses ir.Uses) ([]Launch, error)
	// Build starts to compile launches, with each operand stored as storage says. ctx ends a search for the fastest kernels.
	Build(ctx context.Context, launches []Launch, storage func(ir.Value) (t tensor.DType, image bool)) ([]Kernel, error)
	// Await returns once kernels can be recorded. Call it once. It may return ErrReselect, and so may Build.
	Await(kernels []Kernel) error
	Counters() Counters
}

// Images says which tensors may be stored as images. It is zero if none may.
type Images struct {
	// Weights is how many elements from the start of a slab a 1-D image reaches, and Activations those of a 2-D one.
	Weights, Activations int
	// Reads and Writes bound the images of one launch.
	Reads, Writes int
	// Shared says that a 2-D image can be part of a slab.
	Shared bool
}

// ErrReselect says that the device has just learnt that it can't run a launch, so Select now answers differently.
var ErrReselect = errors.New("an implementation has been withdrawn")

// Reselecting repeats a compilation for as long as it ends in ErrReselect. A device runs out of those.
func Reselecting[T any](compile func() (T, error)) (T, error) {
	for {
		if result, err := compile(); !errors.Is(err, ErrReselect) {
			return result, err
		}
	}
}

// Launch is one kernel launch, described without addresses or sizes.
type Launch interface {
	// Name is the implementation's name, such as "generic/map".
	Name() string
	Operands() []Operand
	// Pixels has an entry for each operand.
	Pixels() []ir.Pixels
	// Dims lists the sizes that the kernel reads from the parameter block.
	Dims() []sym.Dim
	// Groups is the number of work-groups.
	Groups() sym.Dim
	// Checks describes the faults that the kernel can raise.
	Checks() []string
	// Subject is the value that the launch computes, alone or with its neighbours.
	Subject() ir.Value
	// Declined has the reason of each implementation that was tried first.
	Declined() []string
}

// Operand is a tensor that a launch reads or writes.
type Operand struct {
	// Value is never a view.
	Value ir.Value
	Write bool
	// Raw says that the kernel addresses the memory itself, so the value must be stored as its declared type.
	Raw bool
}

// Kernel is a compiled Launch, which only its Device understands.
type Kernel any

// Buffer is a slab of device memory.
type Buffer interface {
	Size() int
	// Whole identifies the memory that the buffer is, or is a part of, and says at which byte of that it starts.
	Whole() (memory uintptr, origin int)
	// Release frees the memory once queued work no longer needs it.
	Release()
}

// Alignment is what every Region's offset is a multiple of, so that kernels may use their widest loads.
const Alignment = 256

// Region is the place where a tensor starts.
type Region struct {
	Buffer Buffer
	Offset int
}

// Queue runs work in order. One goroutine uses it at a time.
type Queue interface {
	// Write returns once data may be reused.
	Write(to Region, data []byte) error
	// Read has filled data by the time that Finish returns.
	Read(from Region, data []byte) error
	Copy(to, from Region, bytes int) error
	Zero(at Region, bytes int) error
	// Record prepares steps for replay. Another goroutine may be using the queue. A recording holds nothing that needs
	// releasing until it has been used.
	Record(steps []Step) (Recording, error)
	// Finish waits for all queued work. It returns the number of a check that failed, or 0, and forgets it.
	Finish() (fault int, err error)
	// Wait only waits for the queued work. Another goroutine may be using the queue.
	Wait() error
	// Post queues a read of at most MaxPost bytes, and submits all queued work. It takes the place of the last read
	// whose number was the same, modulo MaxPosted, and that must have been collected or finished.
	Post(number int, from Region, bytes int) error
	// Collect waits for a read that was posted, and says whether a check had failed by then. Finish may come between.
	Collect(number int, data []byte) (faulted bool, err error)
	Release()
}

// Borrower is a Queue whose device may share the host's memory.
type Borrower interface {
	// Borrow returns a buffer that is data itself until Finish, or nil if data should be copied.
	Borrow(data []byte, write bool) (Buffer, error)
}

// Limits of Queue.Post.
const (
	MaxPost   = 48 << 10
	MaxPosted = 8
)

// Step is a Kernel with its arguments, which are indices into a Frame.
type Step struct {
	Kernel Kernel
	// Places has an index into Frame.Places for each operand.
	Places []int
	// Params is where the kernel's Dims start in Frame.Params.
	Params int
	// Groups is where its number of work-groups is in Frame.Params.
	Groups int
	// Check is the number of the kernel's first check. The rest follow it.
	Check int
}

// Frame is everything that may change between two replays.
type Frame struct {
	Places []Region
	Params []int64
}

// Recording is a list of launches that can be queued again and again.
type Recording interface {
	// Replay queues the launches and returns without waiting. It allocates nothing.
	Replay(frame Frame) error
	// Pace is Replay that calls wait after each launch, and stops when that returns an error.
	Pace(frame Frame, wait func() error) error
	// Profile is Replay that waits, and returns the device's time for each step. It ends when stop returns an error.
	Profile(frame Frame, stop func() error) ([]time.Duration, error)
	// Launches counts a replay's launches by implementation. Don't change the result.
	Launches() map[string]int
	// Mode is "list" or "command_buffer".
	Mode() string
	Release()
}

// Counters are a device's running totals.
type Counters struct {
	ProgramsBuilt, Bytes, ImageBytes, Allocations int
	// Tuned counts the searches that have ended, among the ToTune that have been found necessary.
	Tuned, ToTune int
	// Compiling counts the programs that have been sent to the Compilers, which work side by side.
	Compiling, Compilers int
}
