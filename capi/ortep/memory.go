package ortep

// #include "bridge.h"
import "C"

import (
	"cmp"
	"errors"
	"math/bits"
	"runtime/cgo"
	"slices"
	"sync"
	"unsafe"

	"github.com/ort-cl/ort_cl/clbackend"
	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/execute"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/system"
)

// memory holds ORT's tensors on one device. Every session there shares its context, so tensors can pass between them.
type memory struct {
	device *cl.Device

	lock    sync.Mutex
	context *cl.Context
	backend *clbackend.Backend
	queue   device.Queue
	// spare lists freed blocks from the oldest. ORT allocates each run's inputs and outputs anew.
	spare      []*block
	spareBytes int
	allocators map[ref]ref
}

// The bounds on spare blocks, which suit the logits of a long prompt and the cache tensors of a deep model.
const maxSpareBytes, maxSpareBlocks = 256 << 20, 512

// block is a buffer, and the addresses that stand for it. ORT adds offsets to its pointers, so a cl_mem wouldn't do.
// They are reserved without access: no host pointer can be mistaken for one.
type block struct {
	addresses []byte
	buffer    device.Buffer
	memory    *memory
	context   *cl.Context
}

func (b *block) start() uintptr { return uintptr(unsafe.Pointer(&b.addresses[0])) }

// live holds the blocks in use on every device, sorted by address.
var live struct {
	sync.RWMutex
	blocks []*block
}

// position returns the number of live blocks that start at or before address. The caller holds the lock.
func position(address uintptr) int {
	after, _ := slices.BinarySearchFunc(live.blocks, address+1, func(b *block, a uintptr) int { return cmp.Compare(b.start(), a) })
	return after
}

// locate finds the device memory that a range of addresses stands for.
func locate(address uintptr, bytes int) (*memory, device.Region) {
	live.RLock()
	defer live.RUnlock()
	if i := position(address); i > 0 {
		b := live.blocks[i-1]
		if offset := int(address - b.start()); offset+bytes <= len(b.addresses) {
			status.Check(b.context.Lost())
			return b.memory, device.Region{Buffer: b.buffer, Offset: offset}
		}
	}
	panic(status.Errorf(status.InvalidArgument, "the %d bytes at %#x aren't memory from OpenCLExecutionProvider's allocator", bytes, address))
}

// start opens the device at its first use: ORT makes allocators for them all. The caller holds the lock.
func (m *memory) start() {
	if m.context != nil && m.context.Lost() != nil {
		m.forget()
	}
	if m.context == nil {
		m.context = must(m.device.SharedContext())
	}
	if m.backend == nil {
		m.backend = must(clbackend.OpenIn(m.context, options.Options{}))
	}
	if m.queue == nil {
		m.queue = must(m.backend.NewQueue())
	}
}

// forget drops a context that has been lost, so that later sessions get another. Its tensors are no longer usable.
func (m *memory) forget() {
	m.trim(0)
	if m.queue != nil {
		m.queue.Release()
	}
	if m.backend != nil {
		m.backend.Close()
	}
	m.context.Release()
	m.context, m.backend, m.queue = nil, nil, nil
}

func (m *memory) newBackend(opts options.Options) *clbackend.Backend {
	m.lock.Lock()
	defer m.lock.Unlock()
	m.start()
	return must(clbackend.OpenIn(m.context, opts))
}

// transfer queues copies, and waits for them, since the next user may be on any queue.
func (m *memory) transfer(enqueue func(device.Queue) error) {
	execute.AwaitAbandonedKernels()
	m.lock.Lock()
	defer m.lock.Unlock()
	err := enqueue(m.queue)
	_, finished := m.queue.Finish()
	status.Check(errors.Join(err, finished))
}

// sizeClass rounds up by at most a sixteenth, so that a tensor that grows by a token can usually reuse a block.
func sizeClass(bytes int) int {
	step := max(1<<bits.Len(uint(bytes))/32, device.Alignment)
	return (max(bytes, 1) + step - 1) / step * step
}

func (m *memory) allocate(bytes int) uintptr {
	b := m.take(bytes)
	execute.AwaitAbandonedKernels() // A spare block may have been a cancelled run's output.
	live.Lock()
	defer live.Unlock()
	live.blocks = slices.Insert(live.blocks, position(b.start()), b)
	return b.start()
}

func (m *memory) take(bytes int) *block {
	m.lock.Lock()
	defer m.lock.Unlock()
	m.start()
	size := max(bytes, min(sizeClass(bytes), m.backend.MaxAlloc()))
	for i, b := range slices.Backward(m.spare) {
		if len(b.addresses) == size {
			m.spare, m.spareBytes = slices.Delete(m.spare, i, i+1), m.spareBytes-size
			return b
		}
	}
	buffer, err := m.backend.Alloc(size)
	if err != nil {
		m.trim(0)
		buffer = must(m.backend.Alloc(size))
	}
	addresses, err := system.Reserve(size)
	if err != nil {
		buffer.Release()
		status.Throw(status.OutOfMemory, "reserving addresses for %d bytes: %w", size, err)
	}
	return &block{addresses, buffer, m, m.context}
}

func free(address uintptr) {
	b := withdraw(address)
	m := b.memory
	m.lock.Lock()
	defer m.lock.Unlock()
	m.spare, m.spareBytes = append(m.spare, b), m.spareBytes+len(b.addresses)
	if b.context != m.context {
		m.trim(0)
	}
	m.trim(maxSpareBytes)
}

func withdraw(address uintptr) *block {
	live.Lock()
	defer live.Unlock()
	i := position(address) - 1
	if i < 0 || live.blocks[i].start() != address {
		status.Throw(status.InvalidArgument, "%#x can't be freed: it has been already, or isn't from this allocator", address)
	}
	b := live.blocks[i]
	live.blocks = slices.Delete(live.blocks, i, i+1)
	return b
}

func (m *memory) trim(bytes int) {
	for m.spareBytes > bytes || len(m.spare) > maxSpareBlocks {
		b := m.spare[0]
		m.spare, m.spareBytes = slices.Delete(m.spare, 0, 1), m.spareBytes-len(b.addresses)
		b.buffer.Release()
		status.Check(system.Unmap(b.addresses))
	}
}

// epAllocator serves a session's provider, or with a handle of 0, ORT's environment.
//
//export epAllocator
func epAllocator(handle C.uintptr_t, memoryInfo ref, result *ref) ref {
	return enter(func() {
		*result = 0
		if memoryInfo == 0 {
			return
		}
		// The options may have moved a session to another device than the one that ORT knows it by.
		known := offers()[get[int32](C.OrtApi_MemoryInfoGetId, memoryInfo)]
		m := known.memory
		if handle != 0 {
			m = objectOf[*provider](handle).memory
		}
		m.lock.Lock()
		defer m.lock.Unlock()
		if m.allocators[known.memoryInfo] == 0 {
			m.allocators[known.memoryInfo] = allocated(C.new_allocator(C.uintptr_t(cgo.NewHandle(m)), known.memoryInfo))
		}
		*result = m.allocators[known.memoryInfo]
	})
}

//export epAllocate
func epAllocate(handle C.uintptr_t, bytes C.size_t) (address C.uintptr_t) {
	logFailure(func() { address = C.uintptr_t(objectOf[*memory](handle).allocate(int(min(bytes, 1<<62)))) })
	return address
}

//export epFree
func epFree(address C.uintptr_t) { logFailure(func() { free(uintptr(address)) }) }
