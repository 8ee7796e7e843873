package chaos

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/refit-fleet/refit/internal/chaos/audit"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// document writes a Rollout. strategy has the fields of its strategy that the audit need not know.
func document(rollout *audit.Rollout, source, target, strategy string) string {
	strategy += fmt.Sprintf(", maxConcurrency: %d, maxFailures: %d, canaries: [%s]", rollout.Concurrency, rollout.MaxFailures, rollout.Canary)
	if rollout.Spread != "" {
		strategy += fmt.Sprintf(", spread: [{label: %s, max: 1}]", rollout.Spread)
	}
	var stages string
	if len(rollout.FirstStage) > 0 {
		stages = fmt.Sprintf("{name: first, clusters: [%s], soak: %s}", strings.Join(rollout.FirstStage, ", "), rollout.Soak)
	}
	return testenv.Documents(fmt.Sprintf("Rollout %s {sources: [%s], clusters: [%s], target: %s, strategy: {%s}, stages: [%s], actions: %s}",
		rollout.Name, source, strings.Join(rollout.Clusters, ", "), target, strategy, stages, actionsOf(rollout.Name)))
}

// setupDocuments returns every document that is not a Rollout.
func (sc *scenario) setupDocuments() string {
	var plain, images []string
	for minor := 30; minor <= 33; minor++ {
		patch, _ := json.Marshal(sim.ImagePatch(fmt.Sprintf("v1.%d.9", minor)))
		plain = append(plain, fmt.Sprintf("{version: 1.%d.9}", minor))
		images = append(images, fmt.Sprintf("{version: 1.%d.9, machineTemplates: {DevMachineTemplate: %s}}", minor, patch))
	}
	documents := []string{
		fmt.Sprintf("Source policies {driver: ocm, context: hub, maxConcurrency: %d}", policyLimit),
		"Source workloads {driver: capi, context: hub, namespaces: [workloads]}",
		"Source synced {driver: capi, context: hub, namespaces: [synced], git: {endpoint: git, path: " + sim.SyncedFolder + "}}",
		"Catalog plain {versions: [" + strings.Join(plain, ", ") + "]}",
		"Catalog images {versions: [" + strings.Join(images, ", ") + "]}",
		"Window others {always: true}",
		fmt.Sprintf(`Window zone-b {selector: zone=b, cron: "* * * * *", duration: %s}`, openFor),
		"Rule racks {spread: [{label: " + ruleLabel + ", max: 1}]}",
		"Check service {selector: " + checkedLabel + ", http: {endpoint: checks}}",
		"Notifier ends {endpoint: receiver, format: cloudevents, events: [" + strings.Join(audit.NotifiedEvents, ", ") + "]}",
	}
	for i, from := range sc.freezes {
		documents = append(documents, fmt.Sprintf("Freeze freeze-%d {from: %q, until: %q}", i,
			sc.startedAt.Add(from).Format(time.RFC3339Nano), sc.startedAt.Add(from+freezeFor).Format(time.RFC3339Nano)))
	}
	return testenv.Documents(documents...)
}
