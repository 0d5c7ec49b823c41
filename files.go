package ortcl

import "github.com/ort-cl/ort_cl/core/onnx"

// ExternalFiles lists the files that hold a model's external data, relative to its folder. It needs no device.
func ExternalFiles(path string) ([]string, error) {
	model, err := onnx.Open(path)
	if err != nil {
		return nil, err
	}
	defer model.Close()
	return model.ExternalFiles(), nil
}
