package ortcl_test

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	ortcl "github.com/ort-cl/ort_cl"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEveryLanguageHasTheSameVersion(t *testing.T) {
	for _, path := range []string{"capi/bridge.h", "python/ort_cl/version.py"} {
		if !strings.Contains(string(must(os.ReadFile(path))), `"`+ortcl.Version+`"`) {
			t.Errorf("%s doesn't have the version %s", path, ortcl.Version)
		}
	}
}

// The model is y = x @ [[1, 2], [3, 4]].
func TestClosingASessionThatIsInUse(t *testing.T) {
	session := must(ortcl.Open("examples/matmul.onnx", ortcl.Options{"cache_dir": ""}))
	inputs := map[string]*ortcl.Tensor{"x": must(ortcl.NewTensor([]int{1, 2}, []float32{1, 10}))}
	check := func(y *ortcl.Tensor) {
		if got := must(ortcl.Values[float32](y)); !slices.Equal(got, []float32{31, 42}) {
			t.Errorf("got %v", got)
		}
	}
	kept := must(session.RunTo(t.Context(), inputs, []ortcl.Output{{Name: "y", OnDevice: true}}))[0]
	var started, running sync.WaitGroup
	for range 4 {
		started.Add(1)
		running.Go(func() {
			outputs, err := session.Run(t.Context(), inputs)
			for started.Done(); err == nil; outputs, err = session.Run(t.Context(), inputs) {
				check(outputs[0])
			}
			if !strings.Contains(err.Error(), "the session is closed") {
				t.Error(err)
			}
		})
	}
	started.Wait()
	session.Close()
	running.Wait()

	check(kept)
	kept.Close()
	if _, err := kept.Bytes(); ortcl.CodeOf(err) != ortcl.InvalidArgument {
		t.Errorf("reading a closed tensor gave %v", err)
	}
}
