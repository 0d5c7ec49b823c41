package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/ort-cl/ort_cl"

// leaves import nothing of the module's but each other, and anyone may import them.
var leaves = []string{"core/status", "internal/refcount", "internal/system", "internal/background", "internal/recent"}

// allowed gives each package's imports, which are transitive. A pattern serves packages that have no entry of their own.
var allowed = map[string]string{
	"core/status":         "",
	"internal/refcount":   "",
	"internal/background": "core/status",
	"internal/recent":     "",
	"internal/hostenv":    "",
	"internal/system":     "",
	"internal/standin":    "",
	"internal/bindings":   "",
	"internal/layers":     "",
	"core/tensor":         "",
	"core/sym":            "",
	"core/options":        "",
	"core/onnx":           "core/tensor",
	"core/ir":             "core/tensor core/sym",
	"core/lower":          "core/onnx core/ir core/interp",
	"core/model":          "core/lower",
	"core/interp":         "core/ir",
	"core/passes":         "core/interp",
	"core/device":         "core/ir core/options",
	"core/plan":           "core/device",
	"core/profile":        "core/plan",
	"core/compile":        "core/passes core/profile",
	"core/execute":        "core/compile",
	"core/weights":        "core/execute",
	"core/session":        "core/lower core/weights",
	"core/state":          "",
	"core/schedule":       "core/state",
	"core/generate":       "core/session core/schedule",
	"clbackend/cl":        "",
	"clbackend/emit":      "core/ir",
	"clbackend/impl":      "clbackend/emit",
	"clbackend/mem":       "clbackend/cl",
	"clbackend/program":   "clbackend/cl",
	"clbackend/matrix":    "clbackend/impl",
	"clbackend/nvidia":    "clbackend/matrix",
	"clbackend/dispatch":  "clbackend/generic core/device",
	"clbackend/build":     "clbackend/dispatch clbackend/program",
	"clbackend/replay":    "clbackend/build clbackend/mem",
	"clbackend/trial":     "clbackend/dispatch core/plan",
	"clbackend/selfcheck": "clbackend/trial clbackend/mem core/interp",
	"clbackend/tune":      "clbackend/trial clbackend/program",
	"clbackend/generic":   "clbackend/impl",
	"clbackend/*":         "clbackend/impl", // an overlay for each vendor
	"clbackend":           "clbackend/* clbackend/nvidia clbackend/replay clbackend/selfcheck clbackend/tune",
	".":                   "core/generate core/model clbackend",
	"capi/ortep":          ". internal/hostenv",
	"capi":                "capi/ortep",
}

// entry returns the key of allowed that serves a package.
func entry(dir string) (key string, known bool) {
	if _, known = allowed[dir]; known {
		return dir, true
	}
	key = path.Join(path.Dir(dir), "*")
	_, known = allowed[key]
	return key, known
}

func reaches(from, to string) bool {
	return slices.ContainsFunc(strings.Fields(allowed[from]), func(next string) bool { return next == to || reaches(next, to) })
}

func permitted(dir, imported string) bool {
	target, inModule := strings.CutPrefix(imported, module)
	target = path.Clean("./" + target)
	from, _ := entry(dir)
	to, _ := entry(target)
	switch {
	case imported == "syscall":
		return dir == "internal/system"
	case !inModule:
		return !strings.HasPrefix(dir, "core/") || imported != "C" && !strings.Contains(imported, "purego")
	case strings.HasPrefix(dir, "examples/"):
		return target == "."
	}
	return reaches(from, to) || slices.Contains(leaves, target) && !slices.Contains(leaves, dir)
}

func TestTheRulesRefuse(t *testing.T) {
	for dir, imported := range map[string]string{
		"core/ir": module + "/core/onnx", "core/session": module + "/clbackend/cl", "core/plan": "C", "core/onnx": "syscall", "core/generate": module,
		"clbackend/nvidia": module + "/clbackend/generic", "clbackend/generic": module + "/clbackend/cl",
		"core/status": module + "/internal/refcount", "examples/go": module + "/core/tensor",
	} {
		if permitted(dir, imported) {
			t.Errorf("%s may import %s", dir, imported)
		}
	}
}

func TestImports(t *testing.T) {
	root, checked := os.DirFS("../.."), 0
	err := fs.WalkDir(root, ".", func(name string, file fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case file.IsDir() && (name == "build" || name == "tests" || name != "." && strings.HasPrefix(file.Name(), ".")):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		dir := path.Dir(name)
		if _, known := entry(dir); !known && !strings.HasPrefix(dir, "examples/") {
			t.Errorf("%s has no place among the layers; give it one here and in docs/architecture.md", dir)
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), path.Join("../..", name), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range parsed.Imports {
			checked++
			if !permitted(dir, strings.Trim(spec.Path.Value, `"`)) {
				t.Errorf("%s may not import %s", name, spec.Path.Value)
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}
