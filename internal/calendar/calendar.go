// Package calendar says whether a step may start on a cluster, and if not, when
// it next may. It is handed the time.
package calendar

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/refit-fleet/refit/internal/recur"
	"github.com/refit-fleet/refit/internal/spec"
)

// Calendar is an installation's windows and freezes. The zero value is always open.
type Calendar struct {
	windows []window
	freezes []freeze
}

type window struct {
	name string
	spec.Window
	opens recur.Recurrence
}

type freeze struct {
	name string
	spec.Freeze
	from, until time.Time
}

// New prepares documents. It fails only if this machine's zone data lacks a zone
// that another's had.
func New(windows []spec.Document[spec.Window], freezes []spec.Document[spec.Freeze]) (c Calendar, err error) {
	for _, document := range windows {
		w := window{name: document.Name(), Window: document.Spec}
		if !w.Always {
			if w.opens, err = w.Recurrence(); err != nil {
				return Calendar{}, fmt.Errorf("window %s: %w", w.name, err)
			}
		}
		c.windows = append(c.windows, w)
	}
	for _, document := range freezes {
		f := freeze{name: document.Name(), Freeze: document.Spec}
		if f.from, f.until, err = f.Span(); err != nil {
			return Calendar{}, fmt.Errorf("freeze %s: %w", f.name, err)
		}
		c.freezes = append(c.freezes, f)
	}
	return c, nil
}

// NeedsDurations reports whether any answer depends on how long steps take.
func (c Calendar) NeedsDurations() bool {
	return slices.ContainsFunc(c.windows, func(w window) bool { return w.FinishBy })
}

// Step is what wants to start.
type Step struct {
	Labels  map[string]string
	Rollout string
	// Change is its size: spec.ChangePatch and so on.
	Change   string
	Override *spec.Override
	// Takes is how long it may last.
	Takes time.Duration
	// ActionsOnly is set for a write that moves nothing, and so needs no window.
	ActionsOnly bool
}

// Opening is one occurrence of a window. Its times are in the window's zone, and
// zero for one that is always open.
type Opening struct {
	Window        string
	Opens, Closes time.Time
}

// Verdict is the calendar's answer.
type Verdict struct {
	// Closed says why the step may not start; empty if it may.
	Closed string
	// Until is when a closed step next may start; zero for never.
	Until time.Time
	// Opening is the window that an open step starts in, if any.
	Opening
	// Overridden is the override's reason, if the step is open only by it.
	Overridden string
	// Ends is when an open step's leave to start runs out; zero for never.
	Ends time.Time
}

// WindowsOf names the windows that apply to a cluster.
func (c Calendar) WindowsOf(labels map[string]string) []string {
	names := []string{}
	for _, w := range c.applying(labels) {
		names = append(names, w.name)
	}
	return names
}

func (c Calendar) applying(labels map[string]string) []window {
	var selecting, fallback []window
	for _, w := range c.windows {
		if w.Selector.IsZero() {
			fallback = append(fallback, w)
		} else if w.Selector.Matches(labels) {
			selecting = append(selecting, w)
		}
	}
	if len(selecting) == 0 {
		return fallback
	}
	return selecting
}

// TooShort names a finishBy window of the step's that it cannot fit in, if any.
func (c Calendar) TooShort(step Step) string {
	for _, w := range c.applying(step.Labels) {
		if w.FinishBy && step.Takes >= w.Duration.Std() {
			return w.name
		}
	}
	return ""
}

// Check says whether a step may start now.
func (c Calendar) Check(step Step, now time.Time) Verdict {
	windows := c.applying(step.Labels)
	verdict := c.at(step, windows, now)
	if verdict.Closed == "" {
		verdict.Ends = c.ends(step, verdict, now)
	}
	last := verdict.Closed
	// Each turn ends a freeze or reaches an opening, and a freeze ends only once.
	for next := verdict; next.Closed != ""; next = c.at(step, windows, next.Until) {
		if verdict.Until, last = next.Until, next.Closed; next.Until.IsZero() {
			return next
		}
	}
	if last != verdict.Closed {
		verdict.Closed += ", and then " + last
	}
	return verdict
}

// ends is the first of the window's close, the override's end and the next freeze.
func (c Calendar) ends(step Step, open Verdict, now time.Time) time.Time {
	ends := open.Closes
	limit := func(at time.Time) {
		if at.After(now) && (ends.IsZero() || at.Before(ends)) {
			ends = at
		}
	}
	if open.Overridden != "" {
		limit(step.Override.Ends())
	}
	for _, f := range c.freezes {
		if f.holds(step, f.from) {
			limit(f.from)
		}
	}
	return ends
}

// at answers for one instant. Its Until is only the next time that is worth asking about.
func (c Calendar) at(step Step, windows []window, now time.Time) (verdict Verdict) {
	overridden := false
	for _, f := range c.freezes {
		if !f.holds(step, now) {
			continue
		} else if overridden = step.Override.Lifts(spec.BypassFreeze, now); !overridden {
			return Verdict{Closed: f.String(), Until: f.until}
		}
	}
	if len(c.windows) > 0 && !step.ActionsOnly {
		if verdict = openWindow(windows, step.Takes, now); verdict.Closed != "" {
			if overridden = step.Override.Lifts(spec.BypassWindow, now); !overridden {
				return verdict
			}
			verdict = Verdict{}
		}
	}
	if overridden {
		verdict.Overridden = step.Override.Reason
	}
	return verdict
}

func (f freeze) holds(step Step, now time.Time) bool {
	return !now.Before(f.from) && now.Before(f.until) && (f.Selector.IsZero() || f.Selector.Matches(step.Labels)) &&
		!slices.Contains(f.Allow.Changes, step.Change) && !slices.Contains(f.Allow.Rollouts, step.Rollout)
}

func (f freeze) String() string {
	if f.Reason == "" {
		return "freeze " + f.name + " holds"
	}
	return "freeze " + f.name + " holds (" + f.Reason + ")"
}

func openWindow(windows []window, takes time.Duration, now time.Time) Verdict {
	verdict := Verdict{Closed: "no Window selects the cluster"}
	for _, w := range windows {
		opening, open := w.around(now)
		closed := "window " + w.name + " is closed"
		if open && w.leavesTime(opening, takes, now) {
			return Verdict{Opening: opening}
		} else if open {
			closed = fmt.Sprintf("window %s closes too soon for a step that may take %s", w.name, spec.Duration(takes.Round(time.Second)))
		}
		if next := w.opens.After(now); !next.IsZero() && (verdict.Until.IsZero() || next.Before(verdict.Until)) {
			verdict = Verdict{Closed: closed, Until: next}
		}
	}
	return verdict
}

// around is the latest opening that covers an instant.
func (w window) around(now time.Time) (opening Opening, open bool) {
	opening.Window = w.name
	if w.Always {
		return opening, true
	}
	// Each find halves what is left to search, which keeps a long window that opens every minute cheap.
	for from, until := now.Add(-w.Duration.Std()), now; ; {
		next := w.opens.After(from)
		if next.IsZero() || next.After(now) {
			return opening, open
		}
		if from = next; open {
			middle := next.Add(until.Sub(next) / 2)
			if later := w.opens.After(middle); !later.IsZero() && !later.After(now) {
				from = later
			} else {
				until = middle
			}
		}
		opening.Opens, opening.Closes, open = from, from.Add(w.Duration.Std()), true
	}
}

// leavesTime lets any step start in the first tenth, or one that does not fit, or
// fits only just, would never start at all.
func (w window) leavesTime(opening Opening, takes time.Duration, now time.Time) bool {
	return !w.FinishBy || !now.Add(takes).After(opening.Closes) || now.Before(opening.Opens.Add(w.Duration.Std()/10))
}

// Openings lists the first count openings that have not closed by from, earliest first.
func (c Calendar) Openings(from time.Time, count int) []Opening {
	var openings []Opening
	for _, w := range c.windows {
		if opening, open := w.around(from); open {
			openings = append(openings, opening)
		}
		next := w.opens.After(from)
		for listed := 0; listed < count && !next.IsZero(); listed, next = listed+1, w.opens.After(next) {
			openings = append(openings, Opening{w.name, next, next.Add(w.Duration.Std())})
		}
	}
	slices.SortFunc(openings, func(a, b Opening) int { return cmp.Or(a.Opens.Compare(b.Opens), cmp.Compare(a.Window, b.Window)) })
	return openings[:min(len(openings), count)]
}
