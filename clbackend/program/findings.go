package program

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/core/status"
)

// A Topic is a kind of finding.
type Topic string

// The topics.
const (
	Checks Topic = "checks"
	Speeds Topic = "speeds"
	Tuning Topic = "tuning"
	// Crashes are the programs that have crashed or hung the compiler.
	Crashes Topic = "crashes"
)

const findingsFormat = 1

// Findings are what has been learnt by trial about one device and driver. They are kept in a JSON file, and are safe
// for concurrent use. If two processes save at the same moment, one may have to learn something again.
type Findings struct {
	// disk is nil when nothing is kept.
	disk *store
	name string

	// learning is held during a trial, so that none is repeated or timed beside another.
	learning sync.Mutex
	lock     sync.Mutex
	known    findingsFile
}

type findingsFile struct {
	Format int                         `json:"format"`
	Device string                      `json:"device"`
	Driver string                      `json:"driver"`
	Topics map[Topic]map[string]string `json:"findings"`
}

var sharedFindings sync.Map

// FindingsOf returns the findings that are kept under dir, or only by this process if that is empty.
func FindingsOf(device *cl.Device, dir string) *Findings {
	f := &Findings{
		name:  fmt.Sprintf("%.8x.json", keyOf(device, "", "", nil)),
		known: findingsFile{findingsFormat, device.Name, device.Driver, map[Topic]map[string]string{Checks: {}, Speeds: {}, Tuning: {}, Crashes: {}}},
	}
	if dir != "" {
		f.disk = &store{dir: filepath.Join(dir, "devices")}
	}
	shared, _ := sharedFindings.LoadOrStore([2]any{device, dir}, f)
	f = shared.(*Findings)
	f.lock.Lock()
	defer f.lock.Unlock()
	f.merge()
	return f
}

// merge adds what other processes have saved. A file that can't be used is as good as none.
func (f *Findings) merge() {
	if f.disk == nil {
		return
	}
	var saved findingsFile
	data, err := readTrusted(filepath.Join(f.disk.dir, f.name))
	if err == nil {
		err = json.Unmarshal(data, &saved)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		status.Logf(status.Info, "ignoring the saved checks and tuning: %v", err)
	}
	if err != nil || saved.Format != findingsFormat {
		return
	}
	for topic, known := range f.known.Topics {
		for key, value := range saved.Topics[topic] {
			if known[key] == "" {
				known[key] = value
			}
		}
	}
}

// Count returns the number of findings on a topic.
func (f *Findings) Count(topic Topic) int {
	f.lock.Lock()
	defer f.lock.Unlock()
	return len(f.known.Topics[topic])
}

// Get returns a finding, or "".
func (f *Findings) Get(topic Topic, key string) string {
	f.lock.Lock()
	defer f.lock.Unlock()
	return f.known.Topics[topic][key]
}

// Find returns a finding, which it learns and saves if there is none.
func (f *Findings) Find(topic Topic, key string, learn func() (string, error)) (string, error) {
	err := f.Learn(topic, key, func() bool { return f.Get(topic, key) != "" }, learn)
	return f.Get(topic, key), err
}

// Learn saves the result of a trial, unless enough is known by the time that it could start.
func (f *Findings) Learn(topic Topic, key string, known func() bool, learn func() (string, error)) error {
	if known() {
		return nil
	}
	f.learning.Lock()
	defer f.learning.Unlock()
	if known() {
		return nil
	}
	value, err := learn()
	if err == nil {
		f.Set(topic, key, value)
	}
	return err
}

// Set saves a finding.
func (f *Findings) Set(topic Topic, key, value string) {
	f.lock.Lock()
	defer f.lock.Unlock()
	f.known.Topics[topic][key] = value
	if f.disk == nil {
		return
	}
	f.merge()
	data, err := json.MarshalIndent(f.known, "", "  ")
	if err == nil {
		err = makeWritable(f.disk.dir)
	}
	if err == nil {
		err = errors.Join(f.disk.replace(filepath.Join(f.disk.dir, f.name), data), f.disk.trim())
	}
	if err != nil {
		warn(filepath.Dir(f.disk.dir), err)
	}
}
