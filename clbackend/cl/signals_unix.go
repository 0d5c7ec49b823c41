//go:build unix

package cl

/*
#include <signal.h>
#include <stdint.h>

enum { standard_signals = 32 };
typedef struct { struct sigaction of[standard_signals]; } handlers;

static void save_handlers(handlers *saved) {
	for (int number = 1; number < standard_signals; number++) sigaction(number, NULL, &saved->of[number]);
}

// CPU runtimes need their SIGFPE handler: it is how a kernel survives an integer division by zero.
static int restore_handlers(const handlers *saved) {
	int restored = 0;
	for (int number = 1; number < standard_signals; number++) {
		struct sigaction now;
		const struct sigaction *before = &saved->of[number];
		if (number == SIGFPE || sigaction(number, NULL, &now) != 0) continue;
		if (now.sa_handler != before->sa_handler) restored += sigaction(number, before, NULL) == 0;
	}
	return restored;
}
*/
import "C"

import (
	"sync"

	"github.com/ort-cl/ort_cl/core/status"
)

// signalLock keeps one guard from saving the handlers that a driver has installed under another.
var signalLock sync.Mutex

// guardSignals saves the signal handlers, and returns the function that puts them back. PoCL and Intel's CPU runtime
// install their own as they start and first compile, which takes Ctrl-C from the host and turns Go's recoverable
// faults into aborts.
func guardSignals() (restore func()) {
	signalLock.Lock()
	saved := new(C.handlers)
	C.save_handlers(saved)
	return func() {
		defer signalLock.Unlock()
		if count := C.restore_handlers(saved); count > 0 {
			status.Logf(status.Debug, "restored %d signal handlers that the OpenCL driver had replaced", count)
		}
	}
}
