package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/selection"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/spec"
)

// Unmatched warns of what may be misspelt in some documents: a selector, a value in one, or a label to spread
// over, that fits none of the fleet's clusters. Such a Freeze or Rule would protect nothing, in silence.
func Unmatched(set spec.Set, clusters []fleet.Cluster) []string {
	if len(clusters) == 0 {
		return nil
	}
	m := matcher{clusters: clusters}
	for _, window := range set.Windows {
		m.selector(window.Origin, "spec.selector", window.Spec.Selector)
	}
	for _, freeze := range set.Freezes {
		m.selector(freeze.Origin, "spec.selector", freeze.Spec.Selector)
	}
	for _, check := range set.Checks {
		m.selector(check.Origin, "spec.selector", check.Spec.Selector)
	}
	for _, notifier := range set.Notifiers {
		m.selector(notifier.Origin, "spec.selector", notifier.Spec.Selector)
	}
	for _, rule := range set.Rules {
		m.selector(rule.Origin, "spec.selector", rule.Spec.Selector)
		m.spreads(rule.Origin, "spec.spread", rule.Spec.Spread)
	}
	for _, rollout := range set.Rollouts {
		for _, selector := range rollout.Spec.Selectors {
			m.selector(rollout.Origin, "spec.selectors", selector)
		}
		for _, stage := range rollout.Spec.Stages {
			m.selector(rollout.Origin, "spec.stages", stage.Selector)
		}
		m.spreads(rollout.Origin, "spec.strategy.spread", rollout.Spec.Strategy.Spread)
	}
	return m.warnings
}

type matcher struct {
	clusters []fleet.Cluster
	warnings []string
}

func (m *matcher) any(fits func(labels map[string]string) bool) bool {
	return slices.ContainsFunc(m.clusters, func(cluster fleet.Cluster) bool { return fits(cluster.Labels) })
}

func (m *matcher) selector(origin spec.Origin, field string, selector spec.Selector) {
	if selector.IsZero() {
		return
	}
	if !m.any(selector.Matches) {
		m.warnings = append(m.warnings, origin.Fault(field, "%s selects none of the %d known clusters, by their labels as last recorded", selector, len(m.clusters)).String())
		return
	}
	for _, term := range selector.Requirements() {
		if term.Operator() == selection.GreaterThan || term.Operator() == selection.LessThan {
			continue
		}
		for _, value := range term.Values().List() {
			if !m.any(func(labels map[string]string) bool { return labels[term.Key()] == value }) {
				m.warnings = append(m.warnings, origin.Fault(field, "no known cluster has %s=%s", term.Key(), value).String())
			}
		}
	}
}

func (m *matcher) spreads(origin spec.Origin, field string, spreads []spec.Spread) {
	for _, spread := range spreads {
		hasLabel := func(labels map[string]string) bool {
			_, has := labels[spread.Label]
			return has
		}
		if !m.any(hasLabel) {
			m.warnings = append(m.warnings, origin.Fault(field, "no known cluster has the label %s, so this limits nothing", spread.Label).String())
		}
	}
}
