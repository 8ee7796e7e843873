package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/refit-fleet/refit/internal/names"
)

const (
	blockingAnnotationPrefix   = "ran.openshift.io/blocking-"
	completionModeAnnotation   = blockingAnnotationPrefix + "cgu-completion-mode"
	clusterFilteringAnnotation = blockingAnnotationPrefix + "cgu-cluster-filtering"
	defaultGroupUpgradeMinutes = 240
)

// groupUpgrade is the spec of TALM's ClusterGroupUpgrade.
type groupUpgrade struct {
	// Clusters becomes clusters, without repeats.
	Clusters []string `json:"clusters"`
	// ClusterSelector holds KEY=VALUE entries, each of which becomes a selector.
	ClusterSelector []string `json:"clusterSelector"`
	// ClusterLabelSelectors becomes further selectors.
	ClusterLabelSelectors []Selector `json:"clusterLabelSelectors"`
	// ManagedPolicies becomes target.policies, with enforce: Override and talmRules.
	ManagedPolicies []string `json:"managedPolicies"`
	// ManifestWorkTemplates becomes target.manifestWorks, in the document's namespace.
	ManifestWorkTemplates []string `json:"manifestWorkTemplates"`
	// BatchTimeoutAction gives maxFailures: 0 if it is Abort, and 100% if it is Continue, in any
	// case. Default: Continue.
	BatchTimeoutAction string `json:"batchTimeoutAction"`
	// BlockingCRs becomes dependsOn.
	BlockingCRs []objectRef `json:"blockingCRs"`
	// Enable pauses the rollout if it is false. Default: true.
	Enable *bool `json:"enable"`
	// Backup is refused if it is true.
	Backup bool `json:"backup"`
	// PreCaching is refused if it is true.
	PreCaching bool `json:"preCaching"`
	// PreCachingConfigRef is refused if it is given.
	PreCachingConfigRef objectRef `json:"preCachingConfigRef"`
	// RemediationStrategy becomes strategy.
	RemediationStrategy remediationStrategy `json:"remediationStrategy"`
	// Actions becomes actions.
	Actions groupActionSets `json:"actions"`
}

type remediationStrategy struct {
	// Canaries becomes strategy.canaries.
	Canaries []string `json:"canaries"`
	// MaxConcurrency is required. Zero or less means every cluster at once.
	MaxConcurrency *int `json:"maxConcurrency"`
	// Timeout is in minutes, and is shared out among the batches. Default: 240.
	Timeout *int `json:"timeout"`
}

type groupActionSets struct {
	// BeforeEnable becomes actions.before.
	BeforeEnable groupActions `json:"beforeEnable"`
	// AfterCompletion becomes actions.after.
	AfterCompletion groupActions `json:"afterCompletion"`
}

type objectRef struct {
	// Name is the name of the object that is referred to.
	Name string `json:"name"`
	// Namespace is its namespace. Default: that of the document.
	Namespace string `json:"namespace"`
}

func (r objectRef) rolloutName() string {
	return names.Fit(cmp.Or(r.Namespace, "default")+"-"+r.Name, names.MaxLabel)
}

type groupActions struct {
	// AddClusterLabels becomes addLabels.
	AddClusterLabels map[string]string `json:"addClusterLabels"`
	// DeleteClusterLabels becomes removeLabels, because TALM goes by the key alone.
	DeleteClusterLabels map[string]string `json:"deleteClusterLabels"`
	// RemoveClusterLabels becomes removeLabels.
	RemoveClusterLabels []string `json:"removeClusterLabels"`
	// AddClusterAnnotations becomes addAnnotations.
	AddClusterAnnotations map[string]string `json:"addClusterAnnotations"`
	// RemoveClusterAnnotations becomes removeAnnotations.
	RemoveClusterAnnotations []string `json:"removeClusterAnnotations"`
	// DeleteObjects becomes actions.deleteObjects. It is allowed only under afterCompletion.
	DeleteObjects *bool `json:"deleteObjects"`
}

// readGroupUpgrade reads a ClusterGroupUpgrade as the Rollout that does the same.
func readGroupUpgrade(d *decoder, node *yaml.Node) Document[Rollout] {
	var written envelope[groupUpgrade]
	d.decode(node, &written, "")
	meta := written.Metadata
	group := written.Spec
	if meta.Name == "" {
		d.fail("metadata.name", "is required")
	}
	group.refuseUnsupported(d, meta)
	checkBlockingAnnotations(d, meta.Annotations)
	if scalarMember(member(member(node, "status"), "status"), "completedAt") != "" {
		d.warn("status", "says that TALM ended this upgrade, but Refit does not go by it: applying the document starts a run")
	}
	rollout := Rollout{
		Clusters:  withoutRepeats(group.Clusters),
		Selectors: group.selectors(d),
		Target:    group.target(d, meta),
		Strategy:  group.strategy(d),
		Actions:   group.actions(d),
		DependsOn: group.dependencies(d, meta),
		Paused:    group.Enable != nil && !*group.Enable,
	}
	if len(d.faults) == 0 {
		rollout.check(d)
	}
	document := NewDocument(KindRollout, objectRef{meta.Name, meta.Namespace}.rolloutName(), rollout)
	document.Metadata = written.Metadata.keptMetadata(document.Name())
	document.Origin = d.origin()
	return document
}

func (g groupUpgrade) refuseUnsupported(d *decoder, meta objectMeta) {
	asked := map[string]bool{
		"spec.backup":              g.Backup,
		"spec.preCaching":          g.PreCaching,
		"spec.preCachingConfigRef": g.PreCachingConfigRef != objectRef{},
		"metadata.annotations." + clusterFilteringAnnotation: meta.Annotations[clusterFilteringAnnotation] == "true",
	}
	for _, field := range slices.Sorted(maps.Keys(asked)) {
		if asked[field] {
			d.fail(field, unsupportedMessage)
		}
	}
}

// checkBlockingAnnotations refuses the values that TALM would take as if they were not there.
func checkBlockingAnnotations(d *decoder, annotations map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		path := "metadata.annotations." + key
		switch {
		case key == completionModeAnnotation:
			d.oneOf(path, cmp.Or(annotations[key], "full"), "full", "partial")
		case key == clusterFilteringAnnotation:
			d.oneOf(path, cmp.Or(annotations[key], "false"), "false")
		case strings.HasPrefix(key, blockingAnnotationPrefix):
			d.warn(path, "has no effect; did you mean %s?", completionModeAnnotation)
		}
	}
}

func (g groupUpgrade) selectors(d *decoder) []Selector {
	for i, cluster := range g.Clusters {
		d.clusterName(index("spec.clusters", i), cluster)
	}
	var selectors []Selector
	for i, entry := range g.ClusterSelector {
		// To TALM a bare key means an empty value, and a second = voids the entry.
		key, value, _ := strings.Cut(entry, "=")
		if strings.Contains(value, "=") {
			d.warn(index("spec.clusterSelector", i), "selects nothing, as in TALM, because it has a second =: write KEY=VALUE")
			continue
		}
		d.labelKey(index("spec.clusterSelector", i), key)
		d.labelValue(index("spec.clusterSelector", i), strings.TrimSpace(value))
		selector, err := ParseSelector(key + "=" + value)
		if err != nil {
			d.fail(index("spec.clusterSelector", i), "%v", err)
		}
		selectors = append(selectors, selector)
	}
	selectors = append(selectors, g.ClusterLabelSelectors...)
	if len(g.Clusters)+len(selectors) == 0 {
		d.require("spec", "selects no cluster: give clusters, clusterLabelSelectors or clusterSelector")
	}
	return selectors
}

func (g groupUpgrade) target(d *decoder, meta objectMeta) (target Target) {
	for _, template := range g.ManifestWorkTemplates {
		target.ManifestWorks = append(target.ManifestWorks, cmp.Or(meta.Namespace, "default")+"/"+template)
	}
	if len(target.ManifestWorks) > 0 {
		if len(g.ManagedPolicies) > 0 {
			d.warn("spec.managedPolicies", "has no effect beside manifestWorkTemplates, as in TALM")
		}
		return target
	}
	d.each("spec.managedPolicies", g.ManagedPolicies, d.policyName)
	if len(g.ManagedPolicies) == 0 {
		d.fail("spec.managedPolicies", "is required")
	}
	return Target{Policies: g.ManagedPolicies, Enforce: EnforceOverride, TALMRules: true}
}

func (g groupUpgrade) strategy(d *decoder) Strategy {
	const path = "spec.remediationStrategy"
	given := g.RemediationStrategy
	everything := Amount{Value: 100, Percent: true}
	strategy := Strategy{Canaries: given.Canaries, MaxConcurrency: &everything, MaxFailures: everything, ShareTimeout: true}
	d.each(path+".canaries", given.Canaries, d.clusterName)
	switch {
	case given.MaxConcurrency == nil:
		d.fail(path+".maxConcurrency", "is required")
	case *given.MaxConcurrency > 0:
		strategy.MaxConcurrency = &Amount{Value: *given.MaxConcurrency}
	}
	minutes := *cmp.Or(given.Timeout, new(defaultGroupUpgradeMinutes))
	limit := int(maxDuration / time.Minute)
	if minutes < 1 || minutes > limit {
		d.fail(path+".timeout", "must be from 1 to %d minutes", limit)
	}
	strategy.Timeout = Duration(time.Duration(minutes) * time.Minute)
	strategy.StepTimeout = strategy.Timeout
	if g.abortsOnTimeout(d) {
		strategy.MaxFailures = Amount{}
	}
	return strategy
}

// abortsOnTimeout takes the action in any case, because the vendor's manual spells it in lower case.
func (g groupUpgrade) abortsOnTimeout(d *decoder) bool {
	const path = "spec.batchTimeoutAction"
	actions := []string{"Abort", "Continue"}
	action := cmp.Or(spelling(g.BatchTimeoutAction, actions), g.BatchTimeoutAction, "Continue")
	d.oneOf(path, action, actions...)
	if action == "Abort" && g.BatchTimeoutAction != action {
		d.warn(path, "is read as Abort, although TALM continues unless it is spelt so")
	}
	return action == "Abort"
}

func (g groupUpgrade) actions(d *decoder) Actions {
	if g.Actions.BeforeEnable.DeleteObjects != nil {
		d.fail("spec.actions.beforeEnable.deleteObjects", "belongs under afterCompletion")
	}
	return Actions{
		Before:        g.Actions.BeforeEnable.edits(d, "spec.actions.beforeEnable"),
		After:         g.Actions.AfterCompletion.edits(d, "spec.actions.afterCompletion"),
		DeleteObjects: g.Actions.AfterCompletion.DeleteObjects,
	}
}

func (a groupActions) edits(d *decoder, path string) Edits {
	d.labels(path+".addClusterLabels", a.AddClusterLabels)
	d.labels(path+".deleteClusterLabels", a.DeleteClusterLabels)
	d.each(path+".removeClusterLabels", a.RemoveClusterLabels, d.metadataKey)
	d.annotations(path+".addClusterAnnotations", a.AddClusterAnnotations)
	d.each(path+".removeClusterAnnotations", a.RemoveClusterAnnotations, d.metadataKey)
	return Edits{
		AddLabels:         a.AddClusterLabels,
		RemoveLabels:      withoutRepeats(append(slices.Sorted(maps.Keys(a.DeleteClusterLabels)), a.RemoveClusterLabels...)),
		AddAnnotations:    a.AddClusterAnnotations,
		RemoveAnnotations: a.RemoveClusterAnnotations,
	}
}

func (g groupUpgrade) dependencies(d *decoder, meta objectMeta) []Dependency {
	accept := AcceptSucceeded
	if meta.Annotations[completionModeAnnotation] == "partial" {
		accept = AcceptAny
	}
	var dependencies []Dependency
	for i, blocker := range g.BlockingCRs {
		if blocker.Name == "" {
			d.fail(index("spec.blockingCRs", i)+".name", "is required")
		}
		blocker.Namespace = cmp.Or(blocker.Namespace, meta.Namespace)
		dependencies = append(dependencies, Dependency{Name: blocker.rolloutName(), Accept: accept})
	}
	return dependencies
}

func withoutRepeats(items []string) []string {
	var unique []string
	seen := map[string]bool{}
	for _, item := range items {
		if !seen[item] {
			unique = append(unique, item)
		}
		seen[item] = true
	}
	return unique
}
