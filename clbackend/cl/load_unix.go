//go:build unix

package cl

import "github.com/ebitengine/purego"

// wholeProcess is the handle that finds a symbol in any library.
const wholeProcess = purego.RTLD_DEFAULT

func loadLibrary(name string) (uintptr, error) {
	return purego.Dlopen(name, purego.RTLD_LAZY|purego.RTLD_LOCAL)
}

func symbol(handle uintptr, name string) uintptr {
	address, err := purego.Dlsym(handle, name)
	if err != nil {
		return 0
	}
	return address
}

const usualLoader = "libOpenCL.so.1"

var loaderNames = []string{
	process, usualLoader, "libOpenCL.so", "/System/Library/Frameworks/OpenCL.framework/OpenCL",
	"/system/vendor/lib64/libOpenCL.so", "/vendor/lib64/libOpenCL.so", "/system/lib64/libOpenCL.so",
}

// gpuDriverNames are tried when no GPU is registered: containers often get a driver's library without its .icd file.
var gpuDriverNames = []string{
	"libnvidia-opencl.so.1",
	"libamdocl64.so", "/opt/rocm/lib/libamdocl64.so",
	"libigdrcl.so", "/usr/lib/x86_64-linux-gnu/intel-opencl/libigdrcl.so", "/usr/lib64/intel-opencl/libigdrcl.so",
	"/usr/local/lib/intel-opencl/libigdrcl.so",
	"libRusticlOpenCL.so.1",
	"libGLES_mali.so", "libmali.so", "libPVROCL.so",
	"/system/vendor/lib64/egl/libGLES_mali.so", "/system/vendor/lib64/libmali.so", "/system/vendor/lib64/libPVROCL.so",
	"/vendor/lib64/egl/libGLES_mali.so", "/vendor/lib64/libmali.so", "/vendor/lib64/libPVROCL.so",
}

const installAdvice = "install your GPU's OpenCL driver: NVIDIA's comes with its display driver (a container needs " +
	"--gpus all), Intel's is intel-opencl-icd, AMD's is rocm-opencl-runtime, and Mesa's is mesa-opencl-icd with " +
	"RUSTICL_ENABLE set to iris or radeonsi. Without a GPU, install PoCL: `sudo apt install pocl-opencl-icd`. " +
	"ORT_CL_LIBRARY names a library in an unusual place"
