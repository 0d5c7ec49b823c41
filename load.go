package ortcl

import (
	"cmp"
	"context"

	"github.com/ort-cl/ort_cl/core/generate"
	"github.com/ort-cl/ort_cl/core/model"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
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
	Draft       string
	DraftChoice ModelChoice
}

// NoDrafts is the Speculate that turns drafting off.
const NoDrafts = -1

// With the token before them, four drafts are checked in about the time of one row.
const usualDrafts = 4

// ModelChoice picks one of a folder's models, and says how to run it.
type ModelChoice = model.Choice

// OpenGenerator loads a language model: an ONNX or GGUF file, a safetensors checkpoint, or a folder with one of those.
func OpenGenerator(path string, opts Options, config GeneratorConfig) (*Generator, error) {
	return OpenCL{}.OpenGenerator(path, opts, config)
}

// OpenGenerator is the function OpenGenerator, in this context.
func (c OpenCL) OpenGenerator(path string, opts Options, config GeneratorConfig) (*Generator, error) {
	return c.OpenChosenGenerator(context.Background(), path, ModelChoice{}, opts, config)
}

// OpenChosenGenerator is OpenGenerator with a variant, a precision or an adapter. ctx can stop it while it quantises.
func OpenChosenGenerator(ctx context.Context, path string, choice ModelChoice, opts Options, config GeneratorConfig) (*Generator, error) {
	return OpenCL{}.OpenChosenGenerator(ctx, path, choice, opts, config)
}

// OpenChosenGenerator is the function OpenChosenGenerator, in this context.
func (c OpenCL) OpenChosenGenerator(ctx context.Context, path string, choice ModelChoice, opts Options, config GeneratorConfig) (*Generator, error) {
	if config.HeadSize < 0 || config.ContextLength < 0 {
		return nil, status.Errorf(InvalidArgument, "the head size (%d) and the context length (%d) can't be negative",
			config.HeadSize, config.ContextLength)
	}
	if config.Draft != "" && config.Speculate == NoDrafts {
		return nil, status.Errorf(InvalidArgument, "a draft model is given, but drafting is off; leave out one of the two")
	}
	m, err := model.Open(path, config.Dir, choice)
	if err != nil {
		return nil, err
	}
	s := m.Settings
	config.Dir, config.Speculate, config.HeadSize = m.Dir, cmp.Or(config.Speculate, usualDrafts), cmp.Or(config.HeadSize, s.HeadSize)
	if config.ContextLength == 0 || m.Kind != model.ONNX && config.ContextLength > s.ContextLength {
		config.ContextLength = s.ContextLength
	}
	g := &Generator{config: config, defaults: Sampling{
		Temperature: s.Temperature, TopK: s.TopK, TopP: s.TopP, MinP: s.MinP, RepetitionPenalty: s.RepetitionPenalty,
		MaxNewTokens: s.MaxNewTokens, MaxLength: s.MaxLength, EndTokens: s.EndTokens,
	}}
	if err := (Config{OpenCL: c, Options: opts}).load(ctx, g, m); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// load takes m over.
func (c Config) load(ctx context.Context, g *Generator, m *model.Model) (err error) {
	var rules generate.Rules
	for _, generation := range m.Settings.Generation {
		if rules, err = generate.ReadRules(generation.Keys); err != nil {
			m.Close()
			return status.Errorf(InvalidArgument, "%s: %w", generation.File, err)
		}
	}
	if g.session, err = c.openModel(ctx, m); err != nil {
		return err
	}
	config := generate.Config{HeadSize: g.config.HeadSize, ContextLength: g.config.ContextLength, Rules: rules}
	if g.config.Speculate != NoDrafts {
		config.Speculate = g.config.Speculate
	}
	if g.config.Draft != "" {
		draft, err := model.Open(g.config.Draft, "", g.config.DraftChoice)
		if err != nil {
			return err
		}
		if g.draft, err = c.openModel(ctx, draft); err != nil {
			return err
		}
		config.Draft = &generate.Draft{Session: g.draft.engine, HeadSize: draft.Settings.HeadSize, ContextLength: draft.Settings.ContextLength}
	}
	g.engine, err = generate.New(g.session.engine, config)
	return err
}

// openModel takes m over.
func (c Config) openModel(ctx context.Context, m *model.Model) (*Session, error) {
	parsed, err := options.Parse(c.Options)
	if err != nil {
		m.Close()
		return nil, err
	}
	if parsed.CompileFor != "" {
		status.Logf(status.Warning, "a generator ignores compile_for: warm it up instead")
	}
	return c.open(func() (*onnx.Model, error) { return m.Graph(ctx, parsed.CacheDir) })
}

// ModelDescription says which files a language model is read from.
type ModelDescription struct {
	// Kind is "onnx", "gguf", "safetensors" or "config". Path is the main file, and one of Files.
	Kind  string   `json:"kind"`
	Path  string   `json:"path"`
	Files []string `json:"files"`
	// Tokenizer holds a GGUF file's keys that begin "tokenizer.", without that.
	Tokenizer map[string]any `json:"tokenizer,omitempty"`
}

// DescribeModel finds and checks what OpenChosenGenerator would load, without a device. Given a checkpoint's config.json,
// it checks only that the architecture is supported.
func DescribeModel(path string, choice ModelChoice) (ModelDescription, error) {
	m, err := model.Open(path, "", choice)
	if err != nil {
		return ModelDescription{}, err
	}
	defer m.Close()
	tokenizer, err := m.Tokenizer()
	return ModelDescription{string(m.Kind), m.Path, m.Files, tokenizer}, err
}

// ModelSelection is the files of one model among those of a repository.
type ModelSelection = model.Selection

// SelectModel says which files to download, given the names of all. They are relative, with forward slashes.
func SelectModel(names []string, choice ModelChoice) (ModelSelection, error) {
	return model.Select(names, choice)
}
