package sim

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// tether kills its own process group when its standard input closes, which the
// kernel sees to however the parent dies. The program keeps the shell's id.
const tether = `exec 3<&0; (read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-`

// Process is a child that cannot outlive this process.
type Process struct {
	command *exec.Cmd
	leash   io.Closer
	log     string
	ended   chan struct{}
}

// StartProcess starts a program with its output appended to a file, and env added to the environment.
func StartProcess(log string, env []string, program string, args ...string) (*Process, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return nil, fmt.Errorf("%w; `make test` and `make demo` install what they need", err)
	}
	output, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	command := &exec.Cmd{Path: "/bin/sh", Args: append([]string{"sh", "-c", tether, "sh", path}, args...), Env: append(os.Environ(), env...),
		Stdout: output, Stderr: output, SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}
	leash, err := command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	if err := errors.Join(err, output.Close()); err != nil {
		return nil, err
	}
	process := &Process{command: command, leash: leash, log: log, ended: make(chan struct{})}
	go func() {
		_ = command.Wait() // the status is in ProcessState
		close(process.ended)
	}()
	return process, nil
}

// ID is the program's process id.
func (p *Process) ID() int { return p.command.Process.Pid }

// Signal sends a signal to the program alone.
func (p *Process) Signal(signal os.Signal) error { return p.command.Process.Signal(signal) }

// Kill ends the program with SIGKILL, and waits for it.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL) // it may have ended already
	_ = p.leash.Close()
	<-p.ended
}

// Wait returns the exit status once the program has ended; -1 if a signal ended it.
func (p *Process) Wait() int {
	<-p.ended
	return p.command.ProcessState.ExitCode()
}

// Output is what the program has written so far.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.log) // it is only ever shown
	return string(text)
}

// Failure says how the program ended, or is nil while it runs.
func (p *Process) Failure() error {
	select {
	case <-p.ended:
		lines := strings.Split(strings.TrimSpace(p.Output()), "\n")
		return fmt.Errorf("%s ended with %s:\n%s", p.command.Args[4], p.command.ProcessState, strings.Join(lines[max(0, len(lines)-8):], "\n"))
	default:
		return nil
	}
}
