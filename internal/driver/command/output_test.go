package command

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/driver/program"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/testenv"
)

const key = "-----BEGIN-----\r\nhunter2\r\n-----END-----"

// memoryLog is an OutputLog that can lose its replies.
type memoryLog struct {
	chunks    []fleet.OutputChunk
	loseReply bool
}

func (l *memoryLog) Append(_ context.Context, chunk fleet.OutputChunk) error {
	if len(l.chunks) == 0 || l.chunks[len(l.chunks)-1].FirstByte != chunk.FirstByte {
		l.chunks = append(l.chunks, chunk)
	}
	if l.loseReply {
		return errors.New("no reply")
	}
	return nil
}

func (l *memoryLog) text() string {
	var text strings.Builder
	for _, chunk := range l.chunks {
		text.WriteString(chunk.Text)
	}
	return text.String()
}

// newCopier has no goroutine, so the test says when it copies.
func newCopier(t *testing.T, log driver.OutputLog) (c *outputCopier, write func(string)) {
	file, err := os.Create(filepath.Join(t.TempDir(), "output"))
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, file.Close()) })
	output := program.NewOutput(file, map[string]string{"KEY": key, "SHORT": "password", "LONG": "password-and-more"})
	c = &outputCopier{file: output, stored: true}
	c.log.Store(&log)
	return c, func(text string) {
		_, err := file.WriteString(text)
		testenv.Must(t, err)
	}
}

func TestOutputIsTheSameTextWhereverItIsSplit(t *testing.T) {
	const printed = "\x1b[1;31mé\x1b[0m \x1b]0;title\x07" + key + " password-and-more password\r\n10%\r20%\t\x00\xff\u202e\u009b\x1b\npass"
	const want = "é $KEY $LONG $SHORT\n10%\n20%\t\ufffd\ufffd\ufffd\ufffd\npass"
	for split := range len(printed) {
		log := &memoryLog{}
		c, write := newCopier(t, log)
		write(printed[:split])
		c.copyNew(t.Context(), false)
		write(printed[split:])
		c.copyNew(t.Context(), true)
		if log.text() != want {
			t.Fatalf("split at %d, it is %q", split, log.text())
		}
	}
}

func TestNoPartOfASecretShowsWhereLongOutputIsCut(t *testing.T) {
	log := &memoryLog{}
	c, write := newCopier(t, log)
	write(strings.Repeat(key, 20_000))
	c.copyNew(t.Context(), true)
	testenv.Equal(t, strings.ReplaceAll(log.text(), "$KEY", ""), "")
	testenv.Equal(t, log.chunks[len(log.chunks)-1].NextByte, int64(20_000*len(key)))
	if kept := strings.Count(log.text(), "$KEY") * len(key); kept > fleet.OutputHead+fleet.OutputTail+chunkSize {
		t.Errorf("%d bytes were stored", kept)
	}
}

func TestOutputIsStoredOnceAfterAWriteThatLostItsReply(t *testing.T) {
	log := &memoryLog{loseReply: true}
	c, write := newCopier(t, log)
	write("one\n")
	c.copyNew(t.Context(), false)
	write("two\n")
	log.loseReply = false
	c.copyNew(t.Context(), false)
	testenv.Equal(t, log.text(), "one\ntwo\n")
}

// slowLog takes a time over each chunk.
type slowLog struct {
	memoryLog
	delay time.Duration
}

func (l *slowLog) Append(ctx context.Context, chunk fleet.OutputChunk) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(l.delay):
		return l.memoryLog.Append(ctx, chunk)
	}
}

func TestTheEndOfAStepWaitsForASlowDatabaseAndNotForASilentOne(t *testing.T) {
	text := strings.Repeat("123456789\n", 20_000) + "last line\n"
	for delay, want := range map[time.Duration]string{time.Second: text, time.Hour: ""} {
		synctest.Test(t, func(t *testing.T) {
			log := &slowLog{delay: delay}
			idle, write := newCopier(t, log)
			write(text)
			startCopying(idle.file, "step", driver.Job{Output: log}).close()
			synctest.Wait()
			testenv.Equal(t, len(log.text()), len(want))
		})
	}
}
