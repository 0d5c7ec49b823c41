package ortcl

import (
	"cmp"

	"github.com/ort-cl/ort_cl/core/generate"
	"github.com/ort-cl/ort_cl/core/status"
)

// GeneratorConfig is what a graph may not say about itself. A zero takes the value from the model's configuration
// files, or failing that from the graph.
type GeneratorConfig struct {
	// Dir holds genai_config.json, config.json and generation_config.json. Empty means the model's folder, or the one
	// above if the model is in a folder named onnx.
	Dir                     string
	HeadSize, ContextLength int
}

// OpenGenerator loads a language model from an .onnx file or its folder.
func OpenGenerator(path string, opts Options, config GeneratorConfig) (*Generator, error) {
	return OpenCL{}.OpenGenerator(path, opts, config)
}

// OpenGenerator is the function OpenGenerator, in this context.
func (c OpenCL) OpenGenerator(path string, opts Options, config GeneratorConfig) (*Generator, error) {
	if config.HeadSize < 0 || config.ContextLength < 0 {
		return nil, status.Errorf(InvalidArgument, "the head size (%d) and the context length (%d) can't be negative",
			config.HeadSize, config.ContextLength)
	}
	folder, err := readModelFolder(path, config.Dir)
	if err != nil {
		return nil, err
	}
	config = GeneratorConfig{folder.dir, cmp.Or(config.HeadSize, folder.headSize), cmp.Or(config.ContextLength, folder.contextLength)}
	s, err := c.Open(folder.model, opts)
	if err != nil {
		return nil, err
	}
	engine, err := generate.New(s.engine, generate.Config{HeadSize: config.HeadSize, ContextLength: config.ContextLength})
	if err != nil {
		s.Close()
		return nil, err
	}
	return &Generator{session: s, config: config, defaults: folder.sampling, engine: engine}, nil
}
