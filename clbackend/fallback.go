package clbackend

import (
	"fmt"
	"slices"
	"sync"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/status"
)

// An unfit is an implementation whose kernel the driver won't run as it is.
type unfit struct {
	name string
	// workGroup, unless 0, is a size that may do better.
	workGroup int
	reason    error
}

func (u *unfit) Error() string { return fmt.Sprintf("%s: %v", u.name, u.reason) }
func (u *unfit) Unwrap() error { return u.reason }

// isBase reports the implementations that every other falls back to.
func isBase(name string) bool { return name == "generic/map" || name == "generic/reduce" }

// restrict shrinks or drops an implementation, and asks for another selection.
func (b *Backend) restrict(u *unfit) error {
	if u.workGroup == 0 && isBase(u.name) {
		return u
	}
	b.lock.Lock()
	defer b.lock.Unlock()
	list := slices.Clone(b.candidates())
	c := &list[slices.IndexFunc(list, func(c candidate) bool { return c.Name == u.name })]
	if u.workGroup > 0 {
		c.workGroup = lowered(u.workGroup, c.workGroup)
		b.warnOnce(u.name+" shrinks", "%s gets smaller work-groups, because %v", u.name, u.reason)
	} else {
		c.dropped = u.reason
		b.warnOnce(u.name, "%s is replaced by slower kernels; please report this with the output of `ort-cl devices --check`: %v", u.name, u.reason)
	}
	b.list.Store(&list)
	return device.ErrReselect
}

var warned sync.Map

// warnOnce warns once for each device and topic, however many sessions the process has.
func (b *Backend) warnOnce(topic, format string, args ...any) {
	if b.onTrial {
		return
	}
	if _, before := warned.LoadOrStore([2]any{b.context.Device, topic}, true); !before {
		status.Logf(status.Warning, "on %s, %s", b.Name(), fmt.Sprintf(format, args...))
	}
}
