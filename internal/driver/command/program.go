package command

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/spec"
)

const (
	tailSize = 1200
	// killAfter is how long a program has to heed SIGTERM.
	killAfter = 5 * time.Second
)

// Plugins is where a worker finds programs, and what it lets them see.
type Plugins struct {
	Dir string
	// Env names the variables of the worker's own that programs get, beside PATH.
	Env []string
}

func (p Plugins) find(program string) (string, error) {
	if p.Dir == "" {
		return "", driver.Refusef("the program %s cannot be run: the worker has no --plugin-dir", program)
	}
	path, err := filepath.Abs(filepath.Join(p.Dir, program))
	if err == nil {
		_, err = exec.LookPath(path)
	}
	if err != nil {
		return "", driver.Refusef("the program %s cannot be run: %w", program, err)
	}
	return path, nil
}

// execution is one run of the program.
type execution struct {
	step    string
	command *exec.Cmd
	// output is a file and not a pipe, so that a program can outlive its worker.
	output *os.File
	ended  chan struct{}
}

// start runs the program with no shell, in a process group of its own.
func (p Plugins) start(step string, command spec.Command, inputs []string, onEnd func()) (*execution, error) {
	path, err := p.find(command.Program)
	if err != nil {
		return nil, err
	}
	output, err := os.CreateTemp("", "refit-output-")
	if err != nil {
		return nil, err
	}
	for _, name := range append([]string{"PATH"}, p.Env...) {
		if value, set := os.LookupEnv(name); set {
			inputs = append([]string{name + "=" + value}, inputs...)
		}
	}
	e := &execution{step: step, output: output, ended: make(chan struct{}), command: &exec.Cmd{Path: path, Args: append([]string{path}, command.Args...),
		Env: inputs, Dir: p.Dir, Stdout: output, Stderr: output, SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}}
	if err := cmp.Or(os.Remove(output.Name()), e.command.Start()); err != nil {
		return nil, driver.Refusef("%w", errors.Join(err, output.Close()))
	}
	go func() {
		_ = e.command.Wait() // the status is in ProcessState
		close(e.ended)
		onEnd()
	}()
	return e, nil
}

// running may be asked of no execution at all.
func (e *execution) running() bool {
	if e == nil {
		return false
	}
	select {
	case <-e.ended:
		return false
	default:
		return true
	}
}

func (e *execution) failure() string {
	if e.running() || e.command.ProcessState.Success() {
		return ""
	}
	return fmt.Sprintf("the program ended with %s: %s", e.command.ProcessState, e.tail())
}

func (e *execution) tail() string {
	info, err := e.output.Stat()
	if err != nil {
		return ""
	}
	from := max(0, info.Size()-tailSize)
	text, _ := io.ReadAll(io.NewSectionReader(e.output, from, tailSize)) // what could be read is still worth showing
	if from > 0 {
		return "[shortened] " + strings.TrimSpace(string(text))
	}
	return strings.TrimSpace(string(text))
}

// end stops the program and whatever it started, and lets go of its output.
func (e *execution) end() {
	// A signal fails only if the group is gone already.
	if group := -e.command.Process.Pid; e.running() {
		_ = syscall.Kill(group, syscall.SIGTERM)
		select {
		case <-e.ended:
		case <-time.After(killAfter):
		}
		_ = syscall.Kill(group, syscall.SIGKILL)
		<-e.ended
	}
	_ = e.output.Close()
}
