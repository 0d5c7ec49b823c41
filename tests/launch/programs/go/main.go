// Command matmul is a Go program that knows nothing of ort_cl: matmul LIBRARY MODEL
package main

import (
	"encoding/json"
	"os"
	"runtime"

	ort "github.com/yalue/onnxruntime_go"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	ort.SetSharedLibraryPath(os.Args[1])
	must(0, ort.InitializeEnvironment())
	session := must(ort.NewDynamicAdvancedSession(os.Args[2], []string{"x"}, []string{"y"}, nil))
	outputs := []ort.Value{nil}
	must(0, session.Run([]ort.Value{must(ort.NewTensor(ort.NewShape(2, 2), []float32{1, 10, 0.5, -2}))}, outputs))

	// The collector can stop this loop only by a signal, which the plugin's own Go runtime must leave alone.
	spinning := make(chan bool)
	go func() {
		for close(spinning); ; {
		}
	}()
	<-spinning
	runtime.GC()
	must(0, json.NewEncoder(os.Stdout).Encode(map[string]any{"y": outputs[0].(*ort.Tensor[float32]).GetData()}))
}
