package clbackend

import (
	"fmt"
	"sync"

	"github.com/ort-cl/ort_cl/core/status"
)

var warned sync.Map

// warnOnce warns once for each device and topic, however many sessions the process has.
func (b *Backend) warnOnce(topic, format string, args ...any) {
	if _, before := warned.LoadOrStore([2]any{b.context.Device, topic}, true); !before {
		status.Logf(status.Warning, "on %s, %s", b.Name(), fmt.Sprintf(format, args...))
	}
}
