package embedded

import (
	"fmt"
	"os"
	"strings"
	"time"
)

const (
	serverLog = "postgres.log"
	// maxLogSize is the size past which the next start sets the log aside, in place of the one before it.
	maxLogSize = 1 << 20
	// startMark begins the line that divides one start from the last.
	startMark = "refit: starting PostgreSQL at "
	tailLines = 6
)

// openLog opens the log for a new server. What is in it stays, because it may tell why the last one died.
func (f Folder) openLog() (*os.File, error) {
	path := f.path(serverLog)
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogSize {
		if err := os.Rename(path, path+".1"); err != nil {
			return nil, err
		}
	}
	log, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	// If the disk is full, the start fails and says so.
	_, _ = fmt.Fprintln(log, startMark+time.Now().UTC().Format(time.RFC3339))
	return log, nil
}

// logTail returns the last lines of the latest start.
func (f Folder) logTail() string {
	text, _ := os.ReadFile(f.path(serverLog)) // an empty tail is all that can be said then
	var lines []string
	for line := range strings.Lines(string(text)) {
		lines = append(lines, line)
		if strings.HasPrefix(line, startMark) {
			lines = nil
		}
	}
	return strings.TrimSpace(strings.Join(lines[max(0, len(lines)-tailLines):], ""))
}
