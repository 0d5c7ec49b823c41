package clbackend

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/options"
)

// A compiler builds dir/k.cl for a target. It returns the assembly, and whether registers were spilled.
type compiler func(t *testing.T, dir, target string, flags []string) (assembly string, spills bool)

func output(t *testing.T, command *exec.Cmd) string {
	text, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, text)
	}
	return string(text)
}

var amdSpill = regexp.MustCompile(`\.vgpr_spill_count: +[1-9]|\.private_segment_fixed_size: +[1-9]`)

// clang is the compiler that AMD's drivers have, here with LLVM's library of built-in functions in the place of AMD's.
func clang(t *testing.T, dir, target string, flags []string) (string, bool) {
	assembly := output(t, exec.Command("clang-22", append(flags, "-target", "amdgcn-amd-amdhsa", "-mcpu="+target, "-O3", "-nogpulib",
		"-Xclang", "-mlink-builtin-bitcode", "-Xclang", "/usr/lib/clc/amdgcn-amd-amdhsa.bc", "-S", "-o", "-", filepath.Join(dir, "k.cl"))...))
	return assembly, amdSpill.MatchString(assembly)
}

func ocloc(t *testing.T, dir, target string, flags []string) (string, bool) {
	tools := os.Getenv("ORT_CL_TEST_OCLOC")
	flags = slices.DeleteFunc(flags, func(flag string) bool { return flag == "-w" }) // A spill is a warning.
	command := exec.Command(filepath.Join(tools, "usr/bin/ocloc"), "compile", "-file", "k.cl", "-device", target, "-options", strings.Join(flags, " "))
	command.Dir = dir
	command.Env = append(os.Environ(), "LD_LIBRARY_PATH="+filepath.Join(tools, "usr/lib/x86_64-linux-gnu"), "IGC_ShaderDumpEnable=1", "IGC_DumpToCustomDir="+dir)
	log := output(t, command)
	files, _ := filepath.Glob(filepath.Join(dir, "*.asm"))
	var assembly []byte
	for _, file := range files {
		text, err := os.ReadFile(file)
		succeed(t, err)
		assembly = append(assembly, text...)
	}
	return string(assembly), strings.Contains(log, "spilled")
}

func folderWith(t *testing.T, source string) string {
	dir := t.TempDir()
	succeed(t, os.WriteFile(filepath.Join(dir, "k.cl"), []byte(source), 0o600))
	return dir
}

// spiller keeps more sums than any work-item has registers.
const spiller = `kernel void spill(global float16 *data, int count) {
  float16 sums[20];
  _Pragma("unroll") for (int i = 0; i < 20; i++) sums[i] = data[i + get_global_id(0)];
  for (int n = 0; n < count; n++) _Pragma("unroll") for (int i = 0; i < 20; i++) sums[i] *= data[n].s0;
  _Pragma("unroll") for (int i = 0; i < 20; i++) data[i + get_global_id(0)] = sums[i];
}`

func intelGPU(units, matrixLanes int) *cl.Device {
	d := *gpus["arc"]
	d.Type, d.ComputeUnits, d.MatrixLanes, d.MaxWorkGroup, d.Extensions = "gpu", units, matrixLanes, 512, []string{"cl_khr_fp16", impl.KhronosDots}
	return &d
}

func amdGPU(name string) *cl.Device {
	d := *gpus["amd"]
	d.Type, d.Name, d.Platform = "gpu", name, "AMD Accelerated Parallel Processing"
	return &d
}

// Every kernel that three models select must build with the GPU's own compiler. Those of the overlays must spill nothing,
// and have the instruction that they are for. `make test-portable` installs what this needs.
func TestVendorsCompilers(t *testing.T) {
	if os.Getenv("ORT_CL_TEST_OCLOC") == "" {
		t.Skip("make test-portable runs this")
	}
	path := languageModel(t)
	type instructions map[string]string
	xmx := instructions{"matrix/gemm": `dpas.*:hf`, "matrix/attention": `dpas.*:hf`, "matrix/int8": `dpas.*:b`}
	wmma := instructions{"matrix/gemm": "v_wmma_f32", "matrix/attention": "v_wmma_f32", "matrix/int8": "v_wmma_i32"}
	for _, gpu := range []struct {
		target string
		device *cl.Device
		build  compiler
		wanted instructions
	}{
		{"tgllp", intelGPU(96, 0), ocloc, instructions{"dot/int8": "dp4a"}},
		{"acm-g10", intelGPU(512, 8), ocloc, xmx},
		{"pvc", intelGPU(160, 16), ocloc, xmx},
		{"gfx1030", amdGPU("gfx1030"), clang, instructions{"dot/gemm": "v_dot2c?_f32_f16", "dot/int8": "v_dot4c?_i32_i8"}},
		{"gfx1100", amdGPU("gfx1100"), clang, wmma},
		{"gfx1201", amdGPU("gfx1201"), clang, wmma},
	} {
		t.Run(gpu.target, func(t *testing.T) {
			o := newOffline(t, capabilitiesOf(gpu.device, options.Limits{}))
			o.generate(t, path)
			for _, c := range []testCase{resNet50, vit, int8Layers} {
				c.run(t, o)
			}
			if _, spills := gpu.build(t, folderWith(t, spiller), gpu.target, []string{"-cl-std=CL1.2"}); !spills {
				t.Error("a kernel that must spill isn't seen to")
			}
			missing, programs := maps.Clone(gpu.wanted), map[offlineProgram][]string{}
			for _, source := range slices.Sorted(maps.Keys(o.kernels)) {
				p := programOf(o.kernels[source], source)
				programs[p] = append(programs[p], source)
				delete(missing, p.hot)
			}
			if len(missing) > 0 {
				t.Errorf("nothing selected %v", missing)
			}
			for p, sources := range programs {
				t.Run(fmt.Sprint(cmp.Or(p.hot, "others"), " ", len(sources)), func(t *testing.T) {
					t.Parallel()
					assembly, spills := gpu.build(t, folderWith(t, emit.Program(sources)), gpu.target, strings.Fields(o.builder.Flags(p.standard)))
					if p.hot != "" && spills {
						t.Errorf("it spills registers for %v", o.kernels[sources[0]].Subject())
					}
					if instruction := gpu.wanted[p.hot]; !regexp.MustCompile(instruction).MatchString(assembly) || assembly == "" {
						t.Errorf("its assembly has no %s", instruction)
					}
				})
			}
		})
	}
}

// An offlineProgram is a hot kernel by itself, or all the others of a version of OpenCL C.
type offlineProgram struct{ standard, hot, source string }

func programOf(l *dispatch.Launch, source string) offlineProgram {
	// The launches before and after a tiled product are named for it too.
	tiled := strings.Contains(source, "TILE_LENGTH")
	if tiled || strings.HasPrefix(l.Name(), "subgroup/") || l.Name() == "generic/gemm" {
		return offlineProgram{l.Standard, l.Name(), source}
	}
	return offlineProgram{standard: l.Standard}
}
