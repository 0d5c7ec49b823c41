package status

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync/atomic"
)

// Level is how much is logged. The numbers are ONNX Runtime's severities.
type Level int32

// The log levels.
const (
	Debug Level = iota
	Info
	Warning
	Errors
	Off
)

var levelNames = []string{"debug", "info", "warning", "error", "off"}

var threshold atomic.Int32

// LevelVariable is the environment variable that sets the level.
const LevelVariable = "ORT_CL_LOG"

func init() { SetLevelFromEnvironment() }

// SetLevelFromEnvironment takes the level from LevelVariable, or else the default.
func SetLevelFromEnvironment() {
	SetLevel(Warning)
	if text := os.Getenv(LevelVariable); text != "" {
		level, err := ParseLevel(text)
		SetLevel(level)
		if err != nil {
			Logf(Warning, "ORT_CL_LOG: %v", err)
		}
	}
}

// ParseLevel reads a level's name or number.
func ParseLevel(text string) (Level, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	for i, name := range levelNames {
		if word == name || word == fmt.Sprint(i) {
			return Level(i), nil
		}
	}
	return Warning, Errorf(InvalidArgument, "unknown log level %q; valid levels are %s", text, strings.Join(levelNames, ", "))
}

// SetLevel hides messages below level.
func SetLevel(level Level) { threshold.Store(int32(level)) }

// Logging reports whether messages of this level are shown.
func Logging(level Level) bool { return int32(level) >= threshold.Load() }

// Logf writes one line to standard error.
func Logf(level Level, format string, args ...any) {
	if Logging(level) {
		fmt.Fprintf(os.Stderr, "ort_cl %s: %s\n", levelNames[level], fmt.Sprintf(format, args...))
	}
}

func logStack(thrown any) {
	if Logging(Debug) {
		Logf(Debug, "%v\n%s", thrown, debug.Stack())
	}
}

// WarnOnce logs a warning, unless it has logged one on the same topic.
type WarnOnce func(topic, format string, args ...any)
