package testenv

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var built sync.Map

// Build compiles a program once for the package's tests, and returns its path. args end with its package.
func Build(t testing.TB, args ...string) string {
	t.Helper()
	build, _ := built.LoadOrStore(strings.Join(args, " "), sync.OnceValues(func() (string, error) {
		dir, err := SharedDir()
		if err != nil {
			return "", err
		}
		program := filepath.Join(dir, "program")
		command := exec.CommandContext(t.Context(), "go", append([]string{"build", "-ldflags=-w", "-o", program}, args...)...)
		command.Dir = Path("")
		if output, err := command.CombinedOutput(); err != nil {
			return "", fmt.Errorf("go build %v: %w\n%s", args, err, output)
		}
		return program, nil
	}))
	once, _ := build.(func() (string, error))
	program, err := once()
	Must(t, err)
	return program
}

// Documents makes a file of documents that are each written as "Kind name {spec}".
func Documents(documents ...string) (text string) {
	for _, document := range documents {
		parts := strings.SplitN(document, " ", 3)
		text += fmt.Sprintf("---\n{apiVersion: refit.dev/v1, kind: %s, metadata: {name: %s}, spec: %s}\n", parts[0], parts[1], parts[2])
	}
	return text
}
