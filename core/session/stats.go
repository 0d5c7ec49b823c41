package session

import (
	"maps"
	"slices"
	"time"

	"github.com/ort-cl/ort_cl/core/profile"
)

// Stats are counted facts about a session and its last run.
type Stats struct {
	Device string `json:"device"`
	// Launches counts the last run's kernel launches, and Implementations divides them by name.
	Launches        int            `json:"launches"`
	Implementations map[string]int `json:"implementations"`
	// ProgramsBuilt leaves out programs that came from the cache.
	ProgramsBuilt int `json:"programs_built"`
	// CompileSeconds is the time that runs have spent on compiling, and on putting weights on the device.
	CompileSeconds float64 `json:"compile_seconds"`
	// HostNodes lists the operator types that the last run computed on the host, apart from shapes and constants.
	HostNodes []string `json:"host_nodes"`
	// Replay is "command_buffer" if the last run used one, and otherwise "list".
	Replay string `json:"replay"`
	// ImageTensors counts the tensors that the last run read or wrote as images. ImageBytes is the memory of the 2-D ones.
	ImageTensors int `json:"image_tensors"`
	ImageBytes   int `json:"image_bytes"`
	// DeviceBytes is the memory held now, and Allocations the number of buffers and images made so far.
	DeviceBytes int `json:"device_bytes"`
	Allocations int `json:"allocations"`
	// Tuned counts the products that enable_auto_tune has searched for, among the ToTune that it has met.
	Tuned  int `json:"tuned,omitempty"`
	ToTune int `json:"to_tune,omitempty"`
	// Kernels lists the last run's kernels in order, under the option profile.
	Kernels []profile.Kernel `json:"kernels,omitempty"`
}

// Stats returns the facts as they are now.
func (s *Session) Stats() Stats {
	counters := s.device.Counters()
	stats := Stats{
		Device: s.device.Name(), Implementations: map[string]int{}, HostNodes: []string{}, Replay: "list",
		ProgramsBuilt: counters.ProgramsBuilt, DeviceBytes: counters.Bytes, Allocations: counters.Allocations,
		Tuned: counters.Tuned, ToTune: counters.ToTune, ImageBytes: counters.ImageBytes,
		CompileSeconds: time.Duration(s.compiling.Load()).Seconds(),
	}
	s.lock.Lock()
	defer s.lock.Unlock()
	for recording, times := range s.last.Replays {
		if mode := recording.Mode(); mode != "list" {
			stats.Replay = mode
		}
		for name, count := range recording.Launches() {
			stats.Launches += times * count
			stats.Implementations[name] += times * count
		}
	}
	stats.Kernels, stats.ImageTensors = slices.Clone(s.last.Kernels), s.last.Images
	stats.HostNodes = append(stats.HostNodes, slices.Sorted(maps.Keys(s.last.HostNodes))...)
	return stats
}

// EndRun makes what the worker has queued since it last did so the session's last run.
func (w *Worker) EndRun() {
	s := w.session
	s.lock.Lock()
	defer s.lock.Unlock()
	s.last, w.Activity = w.Activity, s.last
	w.Activity.Reset()
}
