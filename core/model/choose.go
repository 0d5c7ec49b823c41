package model

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/status"
)

// Kind is the format of a model's main file.
type Kind string

// The kinds of model. A Config has no weights, and an Adapter names the checkpoint that it changes.
const (
	ONNX       Kind = "onnx"
	GGUF       Kind = "gguf"
	Checkpoint Kind = "safetensors"
	Adapter    Kind = "adapter"
	Config     Kind = "config"
)

const (
	configFile        = "config.json"
	generationFile    = "generation_config.json"
	genaiFile         = "genai_config.json"
	indexFile         = "model.safetensors.index.json"
	adapterConfigFile = "adapter_config.json"
	adapterFile       = "adapter_model.safetensors"
	onnxFile          = "model.onnx"

	tokenizerFile       = "tokenizer.json"
	tokenizerConfigFile = "tokenizer_config.json"
	specialTokensFile   = "special_tokens_map.json"
	templateFile        = "chat_template.jinja"
)

var tokenizerFiles = []string{tokenizerFile, tokenizerConfigFile, specialTokensFile, templateFile, "additional_chat_templates/tool_use.jinja"}

// companions are the small files that may come with a model.
var companions = slices.Concat([]string{configFile, generationFile, genaiFile, adapterConfigFile, "quantize_config.json"}, tokenizerFiles)

func kindOf(name string) Kind {
	switch base := strings.ToLower(path.Base(name)); {
	case base == adapterFile:
		return Adapter
	case strings.HasSuffix(base, ".gguf"):
		return GGUF
	case strings.HasSuffix(base, ".safetensors"), strings.HasSuffix(base, ".safetensors.index.json"):
		return Checkpoint
	case strings.HasSuffix(base, ".json"):
		return Config
	}
	return ONNX
}

// Selection is the files of one model among those of a folder or a repository.
type Selection struct {
	Kind Kind `json:"kind"`
	// Main is the file to open.
	Main string `json:"main"`
	// Settings are small, and enough to tell whether a checkpoint is supported. Weights ends with Main.
	Settings []string `json:"settings"`
	Weights  []string `json:"weights"`
	// Architectures lists those that a GGUF file may have.
	Architectures []string `json:"architectures,omitempty"`
}

// Select picks a model by the names of files, which are relative and have forward slashes.
func Select(names []string, choice Choice) (s Selection, err error) {
	err = status.Attempt(func() {
		choice.check()
		files := newListing(names)
		s = files.selection(files.choose(choice, nil))
	})
	return s, err
}

// A listing is sorted with the shallowest files first.
type listing []string

func newListing(names []string) listing {
	// Hidden files include the ._model.onnx in which macOS keeps a file's attributes.
	files := listing(names).where(func(name string) bool { return !strings.Contains("/"+name, "/.") })
	slices.SortFunc(files, func(a, b string) int { return cmp.Or(strings.Count(a, "/")-strings.Count(b, "/"), cmp.Compare(a, b)) })
	return files
}

func (l listing) where(keep func(name string) bool) listing {
	return slices.DeleteFunc(slices.Clone(l), func(name string) bool { return !keep(name) })
}

func (l listing) ending(extension string) listing {
	return l.where(func(name string) bool { return strings.EqualFold(path.Ext(name), extension) })
}

func (l listing) in(dirs ...string) listing {
	return l.where(func(name string) bool { return slices.Contains(dirs, path.Dir(name)) })
}

func (l listing) named(bases ...string) listing {
	for _, base := range bases {
		if found := l.where(func(name string) bool { return strings.EqualFold(path.Base(name), base) }); len(found) > 0 {
			return found
		}
	}
	return nil
}

func (l listing) String() string {
	const shown = 30
	if len(l) > shown {
		return fmt.Sprintf("%q and %d more", []string(l[:shown]), len(l)-shown)
	}
	return fmt.Sprintf("%q", []string(l))
}

// splitName matches the end of the name of one part of a GGUF model.
var splitName = regexp.MustCompile(`(?i)-(\d{5})-of-(\d{5})\.gguf$`)

// ggufModels leaves out later parts, and what only accompanies a model.
func (l listing) ggufModels() listing {
	return l.ending(".gguf").where(func(name string) bool {
		part, base := splitName.FindStringSubmatch(name), strings.ToLower(path.Base(name))
		return (part == nil || part[1] == "00001") && !strings.Contains(base, "mmproj") && !strings.HasPrefix(base, "imatrix") &&
			!strings.HasPrefix(base, "mtp-")
	})
}

// onnxModel picks among the files of dir. The second name is what older versions of optimum wrote.
func (l listing) onnxModel(dir, suffix string) listing {
	named := l.in(dir, path.Join(dir, "onnx")).named("model"+suffix+".onnx", mergedDecoder+suffix+".onnx")
	return named[:min(len(named), 1)]
}

func (l listing) checkpoint(dir string) listing {
	// The order is transformers', which leaves a stale index behind when it saves one file over shards.
	if named := l.in(dir).named("model.safetensors", indexFile); len(named) > 0 {
		return named
	}
	others := l.in(dir).where(func(name string) bool { return kindOf(name) == Checkpoint })
	if indexes := others.ending(".json"); len(indexes) > 0 {
		return indexes
	}
	if len(others) > 0 {
		return others
	}
	return l.in(dir).named(adapterFile)
}

// choose returns the main file. decoderOf, if given, reads which file a folder's genai_config.json names.
func (l listing) choose(choice Choice, decoderOf func(dir string) string) string {
	var found listing
	if choice.Variant == "" {
		found = l.inFolder(".", choice, decoderOf)
	} else {
		found = l.variant(choice, decoderOf)
	}
	models := slices.Concat(l.ending(".onnx"), l.ggufModels())
	switch {
	case len(found) == 1 && kindOf(found[0]) == ONNX && choice.Precision != "":
		invalid("the variant picks %s, and a precision doesn't apply to an ONNX file; leave one out", found[0])
	case len(found) == 1:
		return found[0]
	case choice.Variant != "":
		status.Throw(status.NoSuchFile, "has no single model for the variant %q; a variant picks model_VARIANT.onnx, "+
			"NAME-VARIANT.gguf or a folder, among %v", choice.Variant, models)
	case len(found) > 1:
		status.Throw(status.InvalidArgument, "has several models; choose one with a variant, or give its path: %v", found)
	case len(l.in(".").named(adapterConfigFile)) > 0:
		status.Throw(status.NoSuchFile, "has a LoRA adapter, which needs %s and a safetensors checkpoint to be merged into", adapterFile)
	case len(models) > 0:
		status.Throw(status.NoSuchFile, "has no safetensors checkpoint to give a precision; leave that out to run one of %v", models)
	}
	panic(status.Errorf(status.NoSuchFile, "has no ONNX, GGUF or safetensors model"))
}

// inFolder returns the candidates of the first kind that dir has.
func (l listing) inFolder(dir string, choice Choice, decoderOf func(dir string) string) listing {
	checkpoint := l.checkpoint(dir)
	switch {
	case choice.Adapter != "", len(l.in(dir).named(adapterConfigFile)) > 0, choice.Precision != "" && len(checkpoint) > 0:
		return checkpoint
	case choice.Precision != "":
		return l.ggufModels()
	}
	if decoderOf != nil && decoderOf(dir) != "" {
		return listing{path.Join(dir, decoderOf(dir))}
	}
	onnx := l.ending(".onnx")
	for _, found := range []listing{
		l.onnxModel(dir, ""), onnx.in(dir), onnx.in(path.Join(dir, "onnx")), checkpoint, l.ggufModels(),
	} {
		if len(found) > 0 {
			return found
		}
	}
	return onnx
}

func (l listing) variant(choice Choice, decoderOf func(dir string) string) listing {
	variant := strings.Trim(path.Clean(choice.Variant), "/")
	if found := l.onnxModel(".", "_"+variant); len(found) > 0 {
		return found
	}
	var found listing
	for _, dir := range l.folders(variant) {
		inside := l.where(func(name string) bool { return strings.HasPrefix(name, dir+"/") })
		found = append(found, inside.inFolder(dir, choice, decoderOf)...)
	}
	if len(found) > 0 {
		return found
	}
	// An underscore doesn't end the word, or Q4_K would match Q4_K_M.
	word := regexp.MustCompile(`(?i)(^|[-._/])` + regexp.QuoteMeta(variant) + `([-.]|$)`)
	return append(l.named("model_"+variant+".onnx"), l.ggufModels().where(word.MatchString).plainest()...)
}

// plainest leaves out a GGUF model that is also there in one file, or without the UD of Unsloth's own mixture of types.
func (l listing) plainest() listing {
	return l.where(func(name string) bool {
		plainer := []string{splitName.ReplaceAllString(name, ".gguf"), strings.ReplaceAll(name, "UD-", "")}
		return !slices.ContainsFunc(plainer, func(other string) bool { return other != name && slices.Contains(l, other) })
	})
}

// folders returns the folders of a name, at any depth.
func (l listing) folders(name string) (dirs []string) {
	for _, file := range l {
		if above, _, found := strings.Cut("/"+file, "/"+name+"/"); found {
			dirs = append(dirs, strings.TrimPrefix(above+"/"+name, "/"))
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

func (l listing) selection(main string) Selection {
	s, dir := Selection{Kind: kindOf(main), Main: main, Settings: []string{}}, path.Dir(main)
	belongs := func(name string) bool {
		return strings.HasPrefix(name, main) || embeddingBeside(main) != "" && strings.HasPrefix(name, embeddingBeside(main))
	}
	switch s.Kind {
	case GGUF:
		s.Architectures = ggufArchitectures()
		belongs = func(name string) bool {
			return splitName.MatchString(main) && splitName.ReplaceAllString(name, "") == splitName.ReplaceAllString(main, "")
		}
	case Checkpoint:
		belongs = func(name string) bool {
			// An index may give its shards any names. Mistral's repositories have a second copy, under a name of their own.
			isShard := strings.HasSuffix(name, ".safetensors") && isConsolidated(name) == isConsolidated(main)
			return path.Dir(name) == dir && (kindOf(name) == Adapter || isShard && path.Ext(main) == ".json")
		}
	}
	s.Weights = append(l.where(func(name string) bool { return name != main && belongs(name) }), main)
	for _, above := range slices.Compact([]string{".", path.Dir(dir), dir}) {
		for _, name := range companions {
			if file := path.Join(above, name); s.Kind != GGUF && slices.Contains(l, file) {
				s.Settings = append(s.Settings, file)
			}
		}
	}
	return s
}

func isConsolidated(name string) bool { return strings.HasPrefix(path.Base(name), "consolidated") }
