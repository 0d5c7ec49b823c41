// This example runs examples/matmul.onnx, whose path is the argument.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	ortcl "github.com/ort-cl/ort_cl"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("give the path of matmul.onnx")
	}
	y, err := multiply(os.Args[1], []float32{1, 10})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(y[0], y[1])
}

func multiply(path string, row []float32) ([]float32, error) {
	session, err := ortcl.Open(path, nil)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	x, err := ortcl.NewTensor([]int{1, len(row)}, row)
	if err != nil {
		return nil, err
	}
	outputs, err := session.Run(context.Background(), map[string]*ortcl.Tensor{"x": x})
	if err != nil {
		return nil, err
	}
	return ortcl.Values[float32](outputs[0])
}
