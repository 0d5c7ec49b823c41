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
	// Speculate is the most tokens that are drafted for a stream's step, up to 15. 0 means 4, and NoDrafts none.
	Speculate int
	// Draft, if not empty, is the path of a smaller model with the same tokenizer, which drafts them. Otherwise they are
	// looked up in the stream's own text.
	Draft string
}

// NoDrafts is the Speculate that turns drafting off.
const NoDrafts = -1

// With the token before them, four drafts are checked in about the time of one row.
const usualDrafts = 4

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
	config.Dir, config.Speculate = folder.dir, cmp.Or(config.Speculate, usualDrafts)
	config.HeadSize, config.ContextLength = cmp.Or(config.HeadSize, folder.headSize), cmp.Or(config.ContextLength, folder.contextLength)
	g := &Generator{config: config, defaults: folder.sampling}
	if err := c.load(g, folder, opts); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

func (c OpenCL) load(g *Generator, folder modelFolder, opts Options) (err error) {
	config := generate.Config{HeadSize: g.config.HeadSize, ContextLength: g.config.ContextLength, Rules: folder.rules}
	if g.config.Speculate != NoDrafts {
		config.Speculate = g.config.Speculate
	}
	if g.config.Draft != "" {
		if config.Speculate == 0 {
			return status.Errorf(InvalidArgument, "a draft model is given, but drafting is off; leave out one of the two")
		}
		draft, err := readModelFolder(g.config.Draft, "")
		if err != nil {
			return err
		}
		if g.draft, err = c.Open(draft.model, opts); err != nil {
			return err
		}
		config.Draft = &generate.Draft{Session: g.draft.engine, HeadSize: draft.headSize, ContextLength: draft.contextLength}
	}
	if g.session, err = c.Open(folder.model, opts); err != nil {
		return err
	}
	g.engine, err = generate.New(g.session.engine, config)
	return err
}
