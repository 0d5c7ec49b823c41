// Package options parses and checks the options, once for every way in.
package options

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/status"
)

// Options are checked settings. Get them from Parse: the zero value isn't the default.
type Options struct {
	// Device is in lower case: "gpu", "cpu", an index, a UUID or part of a name. Empty means the best there is.
	Device string
	// DeviceID counts GPUs from 0, and is -1 when unset.
	DeviceID int
	UseFP16  bool
	// AutoTune is 0, 1 or 2.
	AutoTune int
	// Storage is "auto", "buffer" or "image". Replay is "auto", "command_buffer" or "list". Overlays is "auto", "all" or "none".
	Storage, Replay, Overlays string
	Bindless                  bool
	// NoPasses runs the graph as it was lowered. NoHostEvaluation refuses to compute run-time data on the host.
	NoPasses, NoHostEvaluation bool
	// CacheDir is empty for no cache.
	CacheDir string
	// Compilers bounds the processes that build programs, and is -1 when unset. CompileTimeout is in seconds.
	Compilers, CompileTimeout int
	// MemoryLimit is in bytes, and 0 for none.
	MemoryLimit int
	Limits      Limits
	Dimensions  Dimensions
	// CompileFor is empty unless a session is to compile as it loads.
	CompileFor Ranges
	// Profile times each kernel, and has Stats describe it.
	Profile bool
	// SmallIslands has the plugin take even the nodes that do too little to pay for their copies.
	SmallIslands bool
}

// Limits lowers what a device reports. A zero leaves it alone.
type Limits struct {
	MaxAlloc, WorkGroup, LocalMem, ImageWidth int
	NoFP16, NoFP64                            bool
	// Documented forgoes what a driver can do but doesn't promise.
	Documented bool
}

// A setter parses text into the field that it was made for.
type setter func(text string) error

func (o *Options) setters() map[string]setter {
	return map[string]setter{
		"device":           word(&o.Device),
		"device_id":        wholeNumber(&o.DeviceID, 0),
		"use_fp16":         boolean(&o.UseFP16),
		"enable_auto_tune": tuneLevel(&o.AutoTune),
		"storage":          oneOf(&o.Storage, "auto", "buffer", "image"),
		"bindless":         boolean(&o.Bindless),
		"replay":           oneOf(&o.Replay, "auto", "command_buffer", "list"),
		"overlays":         oneOf(&o.Overlays, "auto", "all", "none"),
		"passes":           negated(&o.NoPasses),
		"host_evaluation":  negated(&o.NoHostEvaluation),
		"cache_dir":        path(&o.CacheDir),
		"compilers":        wholeNumber(&o.Compilers, 0),
		"compile_timeout":  wholeNumber(&o.CompileTimeout, 1),
		"memory_limit":     optionalSize(&o.MemoryLimit),
		"limits":           o.Limits.set,
		"profile":          boolean(&o.Profile),
		"small_islands":    boolean(&o.SmallIslands),
		"compile_for":      o.CompileFor.set,
		"dimensions":       o.Dimensions.set,
	}
}

// Names lists the options in alphabetical order.
func Names() []string { return slices.Sorted(maps.Keys(new(Options).setters())) }

// Parse checks values. An option that is missing takes the variable ORT_CL_<NAME>, or failing that its default.
func Parse(values map[string]string) (Options, error) {
	o := defaults()
	given := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if given[fold(key)] {
			return Options{}, status.Errorf(status.InvalidArgument, "option %q is given twice", fold(key))
		}
		given[fold(key)] = true
		if err := o.set(key, values[key]); err != nil {
			return Options{}, err
		}
	}
	for _, name := range Names() {
		variable := "ORT_CL_" + strings.ToUpper(name)
		text, present := os.LookupEnv(variable)
		// Shells blank a variable to unset it, but an empty cache_dir has a meaning.
		if given[name] || !present || text == "" && name != "cache_dir" {
			continue
		}
		if err := o.set(name, text); err != nil {
			return Options{}, status.Errorf(status.InvalidArgument, "variable %s: %w", variable, err)
		}
	}
	return o, nil
}

// Check reports whether Parse would accept one option, without reading the environment.
func Check(name, value string) error { return new(Options).set(name, value) }

func (o *Options) set(name, text string) error {
	set, known := o.setters()[fold(name)]
	if !known {
		return status.Errorf(status.InvalidArgument, "unknown option %q; valid options are %s", name, strings.Join(Names(), ", "))
	}
	if err := set(text); err != nil {
		return status.Errorf(status.InvalidArgument, "option %s: %w", fold(name), err)
	}
	return nil
}

func defaults() Options {
	o := Options{DeviceID: -1, Compilers: -1, CompileTimeout: 300, Storage: "auto", Replay: "auto", Overlays: "auto"}
	if dir, err := os.UserCacheDir(); err == nil {
		o.CacheDir = filepath.Join(dir, "ort_cl")
	} else {
		status.Logf(status.Info, "there is no default cache_dir: %v", err)
	}
	return o
}

func (l *Limits) set(text string) error {
	fp16, fp64, undocumented := true, true, true
	setters := map[string]setter{
		"max_alloc":    size(&l.MaxAlloc),
		"work_group":   size(&l.WorkGroup),
		"local_mem":    size(&l.LocalMem),
		"image_width":  size(&l.ImageWidth),
		"fp16":         boolean(&fp16),
		"fp64":         boolean(&fp64),
		"undocumented": boolean(&undocumented),
	}
	for entry := range strings.SplitSeq(text, ",") {
		if fold(entry) == "" {
			continue
		}
		name, value, _ := strings.Cut(entry, "=")
		set, known := setters[fold(name)]
		if !known {
			return status.Errorf(status.InvalidArgument, "unknown limit %q; valid limits are %s, as in max_alloc=1M,fp16=0",
				name, strings.Join(slices.Sorted(maps.Keys(setters)), ", "))
		}
		if err := set(value); err != nil {
			return status.Errorf(status.InvalidArgument, "%s: %w", fold(name), err)
		}
	}
	l.NoFP16, l.NoFP64, l.Documented = !fp16, !fp64, !undocumented
	return nil
}
