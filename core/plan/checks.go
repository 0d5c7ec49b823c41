package plan

import (
	"strings"
	"sync"
)

// Checks numbers the checks of many plans from 1, so that a queue can report a failure as one integer. The zero value
// is ready for concurrent use.
type Checks struct {
	lock     sync.Mutex
	messages []string
	first    map[string]int
}

// number returns the number of the first of a launch's checks. The rest follow it.
func (c *Checks) number(messages []string) int {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.first == nil {
		c.first = map[string]int{}
	}
	key := strings.Join(messages, "\x00")
	if c.first[key] == 0 {
		c.first[key] = len(c.messages) + 1
		c.messages = append(c.messages, messages...)
	}
	return c.first[key]
}

// Message says what a check's failure means.
func (c *Checks) Message(number int) string {
	c.lock.Lock()
	defer c.lock.Unlock()
	if number < 1 || number > len(c.messages) {
		return "the device reported a check that doesn't exist, so its memory has been corrupted"
	}
	return c.messages[number-1]
}
