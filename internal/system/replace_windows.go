package system

import (
	"errors"
	"os"
	"time"
)

// Replace renames a file, over one that may be open or mapped. Windows won't overwrite that, but lets it be moved aside
// if it came from OpenAtOnce. Other readers, such as virus scanners, are waited for.
func Replace(from, to string) error {
	const attempts, pause = 20, 50 * time.Millisecond
	err := os.Rename(from, to)
	for range attempts {
		if info, absent := os.Lstat(to); err == nil || absent != nil || info.IsDir() {
			break
		}
		aside := from + ".old.tmp"
		if os.Rename(to, aside) != nil {
			time.Sleep(pause)
			err = os.Rename(from, to)
			continue
		}
		if err = os.Rename(from, to); err != nil {
			return errors.Join(err, os.Rename(aside, to))
		}
		_ = os.Remove(aside) // While it is mapped, it may have to stay.
	}
	return err
}
