package ir

// Target is what lowering needs to know of a device. Its zero value suits any.
type Target struct {
	// LongestLaunch is the most work-items that are launched at once, for fear of a watchdog, or 0 if there is none.
	LongestLaunch int
	// ByteProducts says that it multiplies matrices of bytes into exact int32 sums, in rows of a multiple of 4.
	ByteProducts bool
}
