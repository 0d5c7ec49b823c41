package dispatch

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/status"
)

// Unfit is an implementation whose kernel the driver won't run as it is.
type Unfit struct {
	Name string
	// WorkGroup, unless 0, is a size that may do better.
	WorkGroup int
	Reason    error
}

func (u *Unfit) Error() string { return fmt.Sprintf("%s: %v", u.Name, u.Reason) }
func (u *Unfit) Unwrap() error { return u.Reason }

// UnfitIn returns the Unfit that an error is or wraps, or nil.
func UnfitIn(err error) (u *Unfit) {
	errors.As(err, &u)
	return u
}

// The base implementations are those that every other falls back to.
const (
	BaseMap    = "generic/map"
	BaseReduce = "generic/reduce"
)

// IsBase reports whether an implementation is one of those.
func IsBase(name string) bool { return name == BaseMap || name == BaseReduce }

// Restrict shrinks or drops the implementation that an error blames, and asks for another selection. It returns any
// other error as it is.
func (l *List) Restrict(err error, warn status.WarnOnce) error {
	u := UnfitIn(err)
	switch {
	case u == nil:
		return err
	case u.WorkGroup > 0:
		l.change(u.Name, func(c *Candidate) { c.workGroup = min(u.WorkGroup, cmp.Or(c.workGroup, u.WorkGroup)) })
		warn(u.Name+" shrinks", "%s gets smaller work-groups, because %v", u.Name, u.Reason)
	case IsBase(u.Name):
		return u
	default:
		l.change(u.Name, func(c *Candidate) { c.Dropped = u.Reason })
		warn(u.Name, "%s is replaced by slower kernels; please report this with the output of `ort-cl devices --check`: %v", u.Name, u.Reason)
	}
	return device.ErrReselect
}
