package web

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/refit-fleet/refit/internal/catalog"
	"github.com/refit-fleet/refit/internal/check"
	"github.com/refit-fleet/refit/internal/report"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/version"
	"github.com/refit-fleet/refit/store"
)

// readinessBadges are the kinds of group, in the order in which they are shown.
var readinessBadges = []string{string(check.Fail), "blocked", "unhealthy", string(check.Unknown), "stale", "moving", string(check.Warn), "unchecked", "ready", "current"}

func worstFirst(groups []*group) []*group {
	slices.SortStableFunc(groups, func(a, b *group) int {
		return cmp.Compare(slices.Index(readinessBadges, a.Badge), slices.Index(readinessBadges, b.Badge))
	})
	return groups
}

type readinessPage struct {
	// Target is as it was typed, and Fault why it is no version.
	Target string
	Fault  error
	// A cluster may be in several groups.
	groupList
	// OldestCheck is the time of the oldest result that is shown; zero if there is none.
	OldestCheck time.Time
}

func (d *dashboard) readiness(ctx context.Context, r request) (page, error) {
	content, err := d.readReadiness(ctx, r)
	return page{"Readiness", "readiness", content}, err
}

// readinessClusters lists the clusters that one count of the readiness page stands for.
func (d *dashboard) readinessClusters(ctx context.Context, r request) (page, error) {
	content, err := d.readReadiness(ctx, r)
	listed := findMembers(r.query.Get("group"), content.Groups)
	return r.membersPage("readiness", "/readiness?to="+url.QueryEscape(content.Target), "readiness for "+content.Target, listed), err
}

func (d *dashboard) readReadiness(ctx context.Context, r request) (readinessPage, error) {
	catalogs, err := d.store.Catalogs(ctx)
	content := readinessPage{Target: cmp.Or(strings.TrimSpace(r.query.Get("to")), newestMinor(catalogs))}
	if err == nil && content.Target != "" {
		err = d.loadReadiness(ctx, &content, catalogs)
	}
	return content, err
}

func (d *dashboard) loadReadiness(ctx context.Context, content *readinessPage, catalogs []spec.Document[spec.Catalog]) error {
	var target version.Version
	target, content.Fault = version.Parse(content.Target)
	if content.Fault != nil {
		return nil //nolint:nilerr // the page shows it
	}
	sources, err := d.store.Sources(ctx)
	if err != nil {
		return err
	}
	clusters, err := d.reports.Readiness(ctx, target.Series())
	if err != nil {
		return err
	}
	judge := readinessJudge{target: target, routed: routedSources(sources)}
	// With several catalogs, only a rollout says which one applies.
	if len(catalogs) == 1 {
		judge.router = catalog.NewRouter(catalog.New(&catalogs[0]))
	}
	groups := newGrouping("/readiness/clusters?to="+url.QueryEscape(content.Target)+"&group=", "readiness")
	for _, cluster := range clusters {
		judge.add(groups, cluster)
		if at := cluster.CheckedAt; at != nil && !judge.isCurrent(cluster) && (content.OldestCheck.IsZero() || at.Before(content.OldestCheck)) {
			content.OldestCheck = *at
		}
	}
	groups.sortMembers()
	content.Groups = worstFirst(groups.largestFirst())
	return nil
}

// newestMinor is the newest that any catalog offers; empty if none offers a version.
func newestMinor(catalogs []spec.Document[spec.Catalog]) string {
	var offered []version.Version
	for i := range catalogs {
		offered = append(offered, catalog.New(&catalogs[i]).Offered(catalog.Traits{})...)
	}
	if len(offered) == 0 {
		return ""
	}
	return slices.MaxFunc(offered, version.Order).Series()
}

// routedSources names the sources whose routes come from a stored catalog.
func routedSources(sources []store.Source) []string {
	var names []string
	documents := store.Documents(sources)
	for _, source := range sources {
		if source.Spec.Takes(spec.Target{Track: spec.TrackDefault}) && !spec.SourcesHaveCatalogs([]string{source.Name()}, documents) {
			names = append(names, source.Name())
		}
	}
	return names
}

// readinessJudge says, from the record alone, what stands between each cluster and a target.
type readinessJudge struct {
	target version.Version
	// router is nil if routes are not judged. It applies to the sources in routed.
	router *catalog.Router
	routed []string
}

func (j readinessJudge) isCurrent(cluster report.CheckedClusters) bool {
	running := version.Read(cluster.Version)
	// A release's number says nothing about Kubernetes.
	return running.Valid() && running.MajorsAbove(j.target) == 0 && running.Compare(j.target) >= 0
}

// add puts clusters into at least one group. They are ready only if their checks were asked, and found nothing.
func (j readinessJudge) add(groups *grouping, cluster report.CheckedClusters) {
	hasCause := false
	add := func(applies bool, badge, title, text string) {
		if applies {
			groups.addAll(group{Badge: badge, Title: title}, cluster.IDs, text)
			hasCause = true
		}
	}
	between := cmp.Or(cluster.Moving, cluster.Mixed)
	add(cluster.Stale, "stale", "No worker has seen them lately", "")
	add(cluster.Unhealthy != "", "unhealthy", "Not healthy", cluster.Unhealthy)
	add(between != "", "moving", "Between two versions", between)
	if j.isCurrent(cluster) {
		add(!hasCause, "current", "At the target, or a later version", "")
		return
	}
	blocked := j.blocked(cluster)
	add(blocked != "", "blocked", "The catalog has no route for them", blocked)
	addFindings(groups, cluster.IDs, cluster.Findings)
	add(cluster.CheckedAt == nil, "unchecked", "No run has checked them for this target", "")
	add(!hasCause && len(cluster.Findings) == 0, "ready", "Their checks passed", "")
}

// blocked is lenient, because the record does not say who picks a cluster's patch.
func (j readinessJudge) blocked(cluster report.CheckedClusters) string {
	running := version.Read(cluster.Version)
	if j.router == nil || !running.Valid() || !slices.Contains(j.routed, cluster.Source) {
		return ""
	}
	traits := catalog.Traits{Distribution: running.Distribution(), UnlistedPatch: true}.Labelled(cluster.Labels)
	if route := j.router.Route(spec.Target{Version: j.target.Original()}, running, traits); route.Blocked != nil {
		return route.Blocked.Error()
	}
	return ""
}
