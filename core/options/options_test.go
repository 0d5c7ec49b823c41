package options

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/core/status"
)

func clearEnvironment(t testing.TB) {
	t.Setenv("XDG_CACHE_HOME", "/cache")
	t.Setenv("LocalAppData", "/cache")
	for _, name := range Names() {
		variable := "ORT_CL_" + strings.ToUpper(name)
		t.Setenv(variable, "") // This has the old value put back afterwards.
		if err := os.Unsetenv(variable); err != nil {
			t.Fatal(err)
		}
	}
}

type pairs = map[string]string

func TestParse(t *testing.T) {
	for name, c := range map[string]struct {
		values, environment pairs
		change              func(*Options)
	}{
		"defaults":        {nil, nil, func(*Options) {}},
		"case and spaces": {pairs{"Use_FP16": " True ", "device": " GPU"}, nil, func(o *Options) { o.UseFP16, o.Device = true, "gpu" }},
		"a path is kept":  {pairs{"cache_dir": " /My Cache"}, nil, func(o *Options) { o.CacheDir = " /My Cache" }},
		"tuning level":    {pairs{"enable_auto_tune": "2"}, nil, func(o *Options) { o.AutoTune = 2 }},
		"tuning as bool":  {pairs{"enable_auto_tune": "True"}, nil, func(o *Options) { o.AutoTune = 1 }},
		"choices":         {pairs{"storage": "Image", "replay": "list"}, nil, func(o *Options) { o.Storage, o.Replay = "image", "list" }},
		"device_id":       {pairs{"device_id": "0"}, nil, func(o *Options) { o.DeviceID = 0 }},
		"size":            {pairs{"memory_limit": "1.5 GiB"}, nil, func(o *Options) { o.MemoryLimit = 3 << 29 }},
		"no size":         {pairs{"memory_limit": "none"}, nil, func(*Options) {}},
		"limits": {pairs{"limits": "max_alloc=1M, work_group=64,local_mem=16K,image_width=32,fp16=0,"}, nil, func(o *Options) {
			o.Limits = Limits{MaxAlloc: 1 << 20, WorkGroup: 64, LocalMem: 16 << 10, ImageWidth: 32, NoFP16: true}
		}},
		"variable":         {nil, pairs{"ORT_CL_OVERLAYS": "none"}, func(o *Options) { o.Overlays = "none" }},
		"value wins":       {pairs{"bindless": "1"}, pairs{"ORT_CL_BINDLESS": "nonsense"}, func(o *Options) { o.Bindless = true }},
		"blank variable":   {nil, pairs{"ORT_CL_STORAGE": ""}, func(*Options) {}},
		"blank cache path": {nil, pairs{"ORT_CL_CACHE_DIR": ""}, func(o *Options) { o.CacheDir = "" }},
	} {
		t.Run(name, func(t *testing.T) {
			clearEnvironment(t)
			for variable, value := range c.environment {
				t.Setenv(variable, value)
			}
			want := Options{DeviceID: -1, Compilers: -1, CompileTimeout: 300, Storage: "auto", Replay: "auto", Overlays: "auto", CacheDir: filepath.FromSlash("/cache/ort_cl")}
			c.change(&want)
			if got, err := Parse(c.values); err != nil || got != want {
				t.Errorf("got %+v, %v; want %+v", got, err, want)
			}
		})
	}
}

var refused = []struct{ name, value, says string }{
	{"use_fp32", "1", "valid options are bindless, cache_dir"},
	{"use_fp16", "maybe", "true, false"},
	{"storage", "texture", "auto, buffer, image"},
	{"enable_auto_tune", "3", "0, 1, 2"},
	{"device_id", "-1", "whole numbers"},
	{"memory_limit", "-4G", "sizes above 0"},
	{"memory_limit", "99999999T", "sizes above 0"},
	{"cache_dir", "a\x00b", "NUL"},
	{"limits", "max_alloc", "max_alloc: invalid value"},
	{"limits", "speed=1", "valid limits are fp16"},
}

func TestErrorsListWhatIsValid(t *testing.T) {
	clearEnvironment(t)
	check := func(values pairs, says string) {
		t.Helper()
		if _, err := Parse(values); status.CodeOf(err) != status.InvalidArgument || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: got %v, want an error that says %q", values, err, says)
		}
	}
	for _, c := range refused {
		check(pairs{c.name: c.value}, c.says)
	}
	check(pairs{"device": "gpu", "Device": "cpu"}, "given twice")
	t.Setenv("ORT_CL_REPLAY", "fast")
	check(nil, "variable ORT_CL_REPLAY")
}

func FuzzParse(f *testing.F) {
	clearEnvironment(f)
	for _, c := range refused {
		f.Add(c.name, c.value)
	}
	f.Add("limits", "max_alloc=1M,work_group=64,fp64=0")
	f.Fuzz(func(t *testing.T, name, value string) {
		o, err := Parse(pairs{name: value})
		if checked := Check(name, value); (checked == nil) != (err == nil) {
			t.Fatalf("Parse says %v, and Check says %v", err, checked)
		}
		if err != nil && status.CodeOf(err) != status.InvalidArgument {
			t.Fatalf("%v has the code %d", err, status.CodeOf(err))
		}
		if l := o.Limits; min(o.MemoryLimit, l.MaxAlloc, l.WorkGroup, l.LocalMem, l.ImageWidth) < 0 {
			t.Fatalf("a size is negative in %+v", o)
		}
	})
}
