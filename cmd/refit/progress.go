package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/refit-fleet/refit/internal/output"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/store"
)

const (
	barWidth = 24
	// lineEvery spaces out plain lines that differ only in their counts.
	lineEvery = 2 * time.Second
)

// progress shows runs as bars that are redrawn on a terminal, and as plain lines elsewhere.
type progress struct {
	w io.Writer
	// width is the terminal's, or zero if w is not one.
	width func() int
	drawn int
	lines map[string]printedLine
}

type printedLine struct {
	place, text string
	at          time.Time
}

func newProgress(w io.Writer) *progress {
	p := &progress{w: w, width: func() int { return 0 }, lines: map[string]printedLine{}}
	if file, isFile := w.(*os.File); isFile && os.Getenv("TERM") != "dumb" {
		p.width = func() int {
			width, _, _ := term.GetSize(int(file.Fd())) // zero for what is not a terminal
			return width
		}
	}
	return p
}

func (p *progress) show(statuses []store.Status, now time.Time) {
	var text string
	if width := p.width(); width > 0 {
		text = p.frame(statuses, width, now)
	} else {
		text = p.news(statuses, now)
	}
	_, _ = io.WriteString(p.w, text) // progress is not worth failing for
}

// close leaves the bars standing, with the cursor below them.
func (p *progress) close() {
	if p.drawn > 0 {
		_, _ = io.WriteString(p.w, "\n")
	}
}

func (p *progress) frame(statuses []store.Status, width int, now time.Time) string {
	var lines []string
	for _, status := range statuses {
		total, over := status.Total()
		done, moving := 0, 0
		if total > 0 {
			done = barWidth * over / total
			moving = min(barWidth-done, (barWidth*(status.Counts[plan.Running]+status.Counts[plan.Queued])+total-1)/total)
		}
		bar := strings.Repeat("█", done) + strings.Repeat("▒", moving) + strings.Repeat("░", barWidth-done-moving)
		elapsed := max(0, now.Sub(status.StartedAt)).Round(time.Second)
		lines = append(lines, fmt.Sprintf("%s %s %d/%d %s  %s", status.Rollout, bar, over, total, elapsed, place(status)), "  "+detail(status))
	}
	for i, line := range lines {
		if runes := []rune(output.Plain(line)); len(runes) >= width {
			line = string(runes[:max(0, width-2)]) + "…"
		}
		lines[i] = output.Plain(line) + "\x1b[K"
	}
	back := "\r" + strings.Repeat("\x1b[A", max(0, p.drawn-1))
	p.drawn = len(lines)
	return back + strings.Join(lines, "\n")
}

func (p *progress) news(statuses []store.Status, now time.Time) string {
	var text strings.Builder
	for _, status := range statuses {
		total, over := status.Total()
		line := printedLine{place(status), fmt.Sprintf("%s: %s: %d/%d done", status.Rollout, place(status), over, total), now}
		if more := detail(status); more != "" {
			line.text += "; " + more
		}
		if last := p.lines[status.Rollout]; line.place != last.place || line.text != last.text && now.Sub(last.at) >= lineEvery {
			p.lines[status.Rollout] = line
			fmt.Fprintf(&text, "%s %s\n", now.Format(time.TimeOnly), output.Plain(line.text))
		}
	}
	return text.String()
}

func place(status store.Status) string {
	switch {
	case status.State != plan.RunRunning || status.Stage == "":
		return string(status.State)
	case status.Batch == 0:
		return "stage " + status.Stage
	}
	return fmt.Sprintf("stage %s, batch %d", status.Stage, status.Batch)
}

func detail(status store.Status) string {
	counts := tally(status)
	if counts == "" || status.Reason == "" {
		return counts + status.Reason
	}
	return counts + " (" + status.Reason + ")"
}

func tally(status store.Status) string {
	var counts []string
	for _, state := range plan.JobStates {
		if count := status.Counts[state]; count > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", count, state))
		}
	}
	return strings.Join(counts, ", ")
}
