package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// mountSmallDisk makes the shell's state folder a file system of its own.
func (s *shell) mountSmallDisk(size string) {
	s.t.Helper()
	err := syscall.Mount("tmpfs", s.state, "tmpfs", 0, "mode=0711,size="+size)
	if errors.Is(err, syscall.EPERM) {
		s.t.Skip("only a privileged user may mount a file system")
	}
	testenv.Must(s.t, err)
	s.t.Cleanup(func() { testenv.Must(s.t, syscall.Unmount(s.state, syscall.MNT_DETACH)) })
}

// fillDisk takes all the room in the state folder, until free is called.
func (s *shell) fillDisk() (free func()) {
	s.t.Helper()
	path := filepath.Join(s.state, "filler")
	filler, createErr := os.Create(path)
	zeros, openErr := os.Open("/dev/zero")
	testenv.Must(s.t, errors.Join(createErr, openErr))
	_, err := io.Copy(filler, zeros)
	testenv.Equal(s.t, errors.Is(err, syscall.ENOSPC), true)
	testenv.Must(s.t, errors.Join(filler.Close(), zeros.Close()))
	return func() { testenv.Must(s.t, os.Remove(path)) }
}

// sendUntilRefused uses up the room that the stream of requests has in its last page.
func (s *shell) sendUntilRefused() {
	s.t.Helper()
	conn, err := nats.Connect(strings.TrimSpace(string(must(os.ReadFile(filepath.Join(s.state, "nats.url"))))))
	testenv.Must(s.t, err)
	defer conn.Close()
	streams := must(jetstream.New(conn))
	testenv.Await(s.t, "NATS to refuse a request", func() bool {
		_, err := streams.Publish(s.t.Context(), "refit.requests.ci", make([]byte, 100<<10))
		return err != nil
	})
}

func awaitOutput(t *testing.T, process *sim.Process, part string) {
	t.Helper()
	testenv.Await(t, part, func() bool { return strings.Contains(process.Output(), part) })
}

func TestAFirstStartOnAFullDiskSaysSo(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.mountSmallDisk("4m")
	source := s.file("source.yaml", testenv.Documents(`Source hub {driver: ocm}`))
	s.says(exitFailure, "o space left on device", "apply", "-f", source)
	s.fillDisk()
	s.says(exitFailure, "o space left on device", "apply", "-f", source)
	s.says(exitFailure, "o space left on device", "submit", "a", "--to", "1.33.4")
}

func TestAllCarriesOnWhenAFullDiskHasRoomAgain(t *testing.T) {
	s, fleet, file := fleetShell(t, "", sim.Spoke{Name: "c01", Version: "1.32.9", Stuck: true}, sim.Spoke{Name: "c02", Version: "1.32.9"})
	s.mountSmallDisk("128m")
	s.expect(0, "apply", "-f", file)
	s.start("up", "--listen", "127.0.0.1:0")
	fleet.AwaitEnforcing("c01")

	free := s.fillDisk()
	s.sendUntilRefused()
	submit := s.start("submit", fleet.Full("c02"), "--policy", fleet.Expand("$F/platform"), "--id", "chg-1", "--wait")
	awaitOutput(t, submit, "still trying")
	s.says(exitFailure, "o space left on device", "doctor", "--source", "hub")
	fleet.Unstick("c01")

	free()
	awaitOutput(t, submit, "succeeded")
	testenv.Equal(t, s.rows(0, "state", "status", "r", "--watch"), []string{"succeeded"})
	s.expect(0, "doctor", "--source", "hub")
}
