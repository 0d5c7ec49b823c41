package ortcl

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/ort-cl/ort_cl/core/generate"
	"github.com/ort-cl/ort_cl/core/status"
)

// modelFolder is what the files beside a language model say about it.
type modelFolder struct {
	model, dir              string
	headSize, contextLength int
	sampling                Sampling
	rules                   generate.Rules
}

// genaiConfig is onnxruntime-genai's genai_config.json.
type genaiConfig struct {
	Model struct {
		ContextLength int       `json:"context_length"`
		EndTokens     tokenList `json:"eos_token_id"`
		Decoder       struct {
			Filename string `json:"filename"`
			HeadSize int    `json:"head_size"`
		} `json:"decoder"`
	} `json:"model"`
	Search *generationConfig `json:"search"`
}

// modelConfig is transformers' config.json. The names that begin n_ are GPT-2's.
type modelConfig struct {
	HeadSize      int          `json:"head_dim"`
	Hidden        int          `json:"hidden_size"`
	Heads         int          `json:"num_attention_heads"`
	Positions     int          `json:"max_position_embeddings"`
	GPT2Hidden    int          `json:"n_embd"`
	GPT2Heads     int          `json:"n_head"`
	GPT2Positions int          `json:"n_positions"`
	EndTokens     tokenList    `json:"eos_token_id"`
	Text          *modelConfig `json:"text_config"`
}

// generationConfig is transformers' generation_config.json, and the search section of genai_config.json.
type generationConfig struct {
	Sample            bool      `json:"do_sample"`
	Temperature       *float32  `json:"temperature"`
	TopK              *int      `json:"top_k"`
	TopP              float32   `json:"top_p"`
	RepetitionPenalty float32   `json:"repetition_penalty"`
	EndTokens         tokenList `json:"eos_token_id"`
	MinP              float32   `json:"min_p"`
	MaxNewTokens      int       `json:"max_new_tokens"`
	MaxLength         int       `json:"max_length"`
	rules             generate.Rules
}

func (c *generationConfig) UnmarshalJSON(data []byte) (err error) {
	type settings generationConfig
	if c.rules, err = generate.ReadRules(data); err != nil {
		return err
	}
	return json.Unmarshal(data, (*settings)(c))
}

// tokenList is a list of ids, which files also write as one number.
type tokenList []int32

func (l *tokenList) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte("[")) {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	var numbers []*float64
	if err := json.Unmarshal(data, &numbers); err != nil {
		return fmt.Errorf("eos_token_id must be a number or a list of numbers: %w", err)
	}
	for _, number := range numbers {
		switch {
		case number == nil || *number < 0: // Both are ways to say that there is none.
		case *number != math.Trunc(*number) || *number > math.MaxInt32:
			return fmt.Errorf("eos_token_id has %v, which is not a token id", *number)
		default:
			*l = append(*l, int32(*number))
		}
	}
	return nil
}

// readModelFolder finds the model at path, a file or a folder, and reads the configuration in dir or beside it.
func readModelFolder(path, dir string) (modelFolder, error) {
	info, err := os.Stat(path)
	if err != nil {
		return modelFolder{}, status.Errorf(NoSuchFile, "%w", err)
	}
	if dir == "" {
		dir = configDir(path, info.IsDir())
	} else if _, err := os.Stat(dir); err != nil {
		return modelFolder{}, status.Errorf(NoSuchFile, "the folder of the configuration: %w", err)
	}
	var genai genaiConfig
	var config modelConfig
	var generation generationConfig
	if err := errors.Join(readJSON(dir, "genai_config.json", &genai), readJSON(dir, "config.json", &config),
		readJSON(dir, "generation_config.json", &generation)); err != nil {
		return modelFolder{}, err
	}
	if info.IsDir() {
		if path, err = findModel(path, genai.Model.Decoder.Filename); err != nil {
			return modelFolder{}, err
		}
	}
	text := cmp.Or(config.Text, &config)
	folder := modelFolder{
		model:         path,
		dir:           dir,
		headSize:      cmp.Or(genai.Model.Decoder.HeadSize, text.headSize()),
		contextLength: cmp.Or(genai.Model.ContextLength, text.Positions, text.GPT2Positions),
		sampling:      cmp.Or(genai.Search, &generation).sampling(),
		rules:         cmp.Or(genai.Search, &generation).rules,
	}
	if folder.headSize < 0 || folder.contextLength < 0 {
		return modelFolder{}, status.Errorf(InvalidArgument, "the configuration in %s gives a negative head size or context length", dir)
	}
	// Chat models often name the end of a turn in one file and the end of the text in another. Both stop them.
	ends := slices.Concat(genai.Model.EndTokens, generation.EndTokens, config.EndTokens, text.EndTokens)
	slices.Sort(ends)
	folder.sampling.EndTokens = slices.Compact(ends)
	return folder, nil
}

// configDir allows for Hugging Face repositories, which keep their models in onnx/ and the configuration above it.
func configDir(path string, isDir bool) string {
	if !isDir {
		path = filepath.Dir(path)
	}
	absolute, err := filepath.Abs(path)
	if err != nil || filepath.Base(absolute) != "onnx" || isFile(path, "genai_config.json") || isFile(path, "config.json") {
		return path
	}
	return filepath.Dir(absolute)
}

func isFile(dir, name string) bool {
	info, err := os.Stat(filepath.Join(dir, name))
	return err == nil && info.Mode().IsRegular()
}

// readJSON leaves into alone when the file is absent.
func readJSON(dir, name string, into any) error {
	path := filepath.Join(dir, name)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(plainJSON(data), into); err != nil {
		return status.Errorf(InvalidArgument, "%s: %w; correct the file, or download it again", path, err)
	}
	return nil
}

// pythonNumber matches strings too, so that nothing inside one is taken for a number.
var pythonNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity|\.0+\b`)

// plainJSON drops a byte order mark and rewrites what Python allows: NaN and Infinity as null, and 64.0 as 64.
func plainJSON(data []byte) []byte {
	return pythonNumber.ReplaceAllFunc(bytes.TrimPrefix(data, []byte("\xef\xbb\xbf")), func(match []byte) []byte {
		switch match[0] {
		case '"':
			return match
		case '.':
			return nil
		}
		return []byte("null")
	})
}

func findModel(dir, named string) (string, error) {
	if named != "" {
		if !filepath.IsLocal(named) {
			return "", status.Errorf(InvalidArgument, "genai_config.json names the model %q, which is outside %s", named, dir)
		}
		return filepath.Join(dir, named), nil
	}
	var found []string
	for _, pattern := range []string{"model.onnx", "onnx/model.onnx", "*.onnx", "onnx/*.onnx"} {
		var err error
		if found, err = fs.Glob(os.DirFS(dir), pattern); err != nil {
			return "", err
		} else if len(found) > 0 {
			break
		}
	}
	switch len(found) {
	case 0:
		return "", status.Errorf(NoSuchFile, "%s has no .onnx file; if it is a checkpoint, run `ort-cl convert` on it", dir)
	case 1:
		return filepath.Join(dir, found[0]), nil
	}
	return "", status.Errorf(InvalidArgument, "%s has several models, %q; give the path of one", dir, found)
}

func (c *modelConfig) headSize() int {
	if heads := cmp.Or(c.Heads, c.GPT2Heads); c.HeadSize == 0 && heads > 0 {
		return cmp.Or(c.Hidden, c.GPT2Hidden) / heads
	}
	return c.HeadSize
}

// sampling fills in what is missing as transformers does.
func (c *generationConfig) sampling() Sampling {
	const usualTopK = 50
	sampling := Sampling{TopP: cmp.Or(c.TopP, 1), MinP: c.MinP, RepetitionPenalty: cmp.Or(c.RepetitionPenalty, 1)}
	sampling.MaxNewTokens, sampling.MaxLength = c.MaxNewTokens, c.MaxLength
	if c.Sample {
		sampling.Temperature, sampling.TopK = 1, usualTopK
	}
	if c.Sample && c.Temperature != nil {
		sampling.Temperature = *c.Temperature
	}
	if c.TopK != nil {
		sampling.TopK = max(*c.TopK, 0)
	}
	return sampling
}
