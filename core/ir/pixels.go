package ir

// Pixels says how far a launch's use of an operand suits an image, whose pixels hold four elements each.
type Pixels int

// Each is better than the one before.
const (
	NoPixels    Pixels = iota // it must be a buffer
	PartPixels                // some loads would keep only part of a pixel
	WholePixels               // every access is to whole pixels
)
