package main

import (
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/testenv"
)

func TestCompletionKnowsTheNames(t *testing.T) {
	s, fleet, file := fleetShell(t, "", testenv.Spokes(2, old)...)
	offers := func(args ...string) []string {
		stdout, _ := s.expect(0, append([]string{"__complete"}, args...)...)
		words := strings.Fields(stdout)
		return words[:len(words)-1]
	}
	both := []string{fleet.Full("c01"), fleet.Full("c02")}
	testenv.Equal(t, offers("status", ""), nil)
	s.expectNoDatabase()
	s.expect(0, "run", "-f", file)
	testenv.Equal(t, offers("why", fleet.Full("c")), both)
	testenv.Equal(t, offers("history", "--cluster", "hub/"+both[1]), []string{"hub/" + both[1]})
	testenv.Equal(t, offers("abort", ""), []string{"r"})
	testenv.Equal(t, offers("delete", "source", ""), []string{"hub"})
	testenv.Equal(t, offers("run", "--enforce", ""), []string{"Copy", "Override"})
	testenv.Equal(t, offers("get", "runs", "-o", "y"), []string{"yaml"})
	testenv.Equal(t, s.rows(0, "schema", "version"), s.rows(0, "max", "sql", "select max(version) from migrations"))
}
