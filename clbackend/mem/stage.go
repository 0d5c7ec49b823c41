package mem

import (
	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/internal/system"
)

const (
	smallestStage = 256 << 10
	// The device copies one chunk while the host fills the next.
	chunkBytes, largestStage = 16 << 20, 64 << 20
)

// Stage moves data through pinned memory, which the device reaches several times faster, and without waiting.
// One goroutine uses it at a time.
type Stage struct {
	Context *cl.Context
	Queue   *cl.Queue

	pinned  *cl.Pinned
	used    int
	waiting []delivery
	loans   []loan
}

type delivery struct{ to, from []byte }

// Write returns once data may be reused.
func (s *Stage) Write(to *cl.Buffer, offset int, data []byte) error {
	if s.direct(data) {
		return s.Queue.Write(to, offset, data, true)
	}
	for total := len(data); len(data) > 0; {
		room, err := s.take(min(len(data), chunkBytes), total)
		if err != nil {
			return err
		}
		if err := copyFast(room, data); err != nil {
			return err
		}
		if err := s.Queue.Write(to, offset, room, false); err != nil {
			return err
		}
		if len(room) >= bytesPerCopier {
			if err := s.Queue.Flush(); err != nil {
				return err
			}
		}
		data, offset = data[len(room):], offset+len(room)
	}
	return nil
}

// Read has filled data by the time that Finish returns.
func (s *Stage) Read(from *cl.Buffer, offset int, data []byte) error {
	if s.direct(data) {
		return s.Queue.Read(from, offset, data, true)
	}
	for total := len(data); len(data) > 0; {
		room, err := s.take(min(len(data), chunkBytes), total)
		if err != nil {
			return err
		}
		if err := s.Queue.Read(from, offset, room, false); err != nil {
			return err
		}
		s.waiting = append(s.waiting, delivery{data[:len(room)], room})
		data, offset = data[len(room):], offset+len(room)
	}
	return nil
}

// direct reports whether staging would only be a second copy within the same memory. A driver never gets a mapped
// file, since a fault in its code would end the process.
func (s *Stage) direct(data []byte) bool {
	return s.Context.Device.UnifiedMemory && len(data) > smallestStage/4 && !system.IsMapped(data)
}

// Finish waits for the queue, and completes the reads.
func (s *Stage) Finish() error {
	err := s.Queue.Finish()
	for _, d := range s.waiting {
		if err == nil {
			err = copyFast(d.to, d.from)
		}
	}
	clear(s.waiting)
	s.waiting, s.used = s.waiting[:0], 0
	return err
}

// take returns room for one chunk of a transfer. When there is none, it waits for earlier transfers.
func (s *Stage) take(bytes, transfer int) ([]byte, error) {
	size := smallestStage
	// A transfer that repeats, as a step's page tables do, should seldom have to wait.
	for size < min(max(2*transfer, min(16*transfer, chunkBytes)), largestStage) {
		size *= 2
	}
	small := s.pinned == nil || len(s.pinned.Bytes) < size
	if s.pinned != nil && (small || s.used+bytes > len(s.pinned.Bytes)) {
		if err := s.Finish(); err != nil {
			return nil, err
		}
	}
	if small {
		s.Release()
		var err error
		if s.pinned, err = s.Context.NewPinned(s.Queue, size); err != nil {
			return nil, err
		}
	}
	const cacheLine = 64
	room := s.pinned.Bytes[s.used:][:bytes]
	s.used += (bytes + cacheLine - 1) / cacheLine * cacheLine
	return room, nil
}

// Release waits for the queue, and frees the pinned memory.
func (s *Stage) Release() {
	if s.pinned != nil {
		s.pinned.Release()
		s.pinned = nil
	}
}
