package build

import "cmp"

const unoptimised = "-cl-opt-disable"

// Flags returns the compiler's options. The macros are for the prelude, and OpenCL requires the space after -D.
func (b *Builder) Flags(standard string) string {
	dev, flags := b.capabilities, "-cl-std="+cmp.Or(standard, "CL1.2")+" -w"
	add := func(wanted bool, flag string) {
		if wanted {
			flags += " " + flag
		}
	}
	// Resizing and quantising round quotients, so an error of one bit would show.
	add(b.context.Device.ExactDivision, "-cl-fp32-correctly-rounded-divide-sqrt")
	add(!b.context.Device.ExactDivision, "-D INEXACT_DIVISION")
	add(dev.StandIn, unoptimised) // Optimised, the stand-ins take hours to compile.
	add(dev.NoRequiredSize, "-D NO_REQUIRED_SIZE")
	add(dev.NoPrivateCasts && dev.FP16, "-D NATIVE_HALF")
	add(dev.NoUniformLoads, "-D NO_UNIFORM_LOADS")
	add(dev.SkipsRounding, "-D SKIPS_ROUNDING")
	add(dev.TryLaunches, "-D TRY_LAUNCHES")
	add(dev.LongestLaunch > 0, "-D LAUNCH_IN_PIECES")
	add(dev.Bindless, "-cl-intel-use-bindless-images -cl-intel-use-bindless-advanced-mode")
	return flags
}
