package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/version"
)

const (
	// atOnce asks for another pass straight away.
	atOnce         = time.Nanosecond
	unitLabel      = "sim.refit.dev/unit"
	drainFinalizer = "sim.refit.dev/drain"
	bootsAs        = "sim.refit.dev/kubelet"
)

// pass is one look at one cluster by all its controllers.
type pass struct {
	*CAPI
	Workload
	// again is the soonest that anything asked to be looked at again.
	again time.Duration
}

func (p *pass) lookAgain(after time.Duration) { p.again = min(cmp.Or(p.again, after), after) }

// due reports whether the cluster's delay has passed since something was first waited for.
func (p *pass) due(what string) bool {
	if p.waiting[what].IsZero() {
		p.waiting[what] = time.Now()
	}
	left := time.Until(p.waiting[what].Add(p.Delay))
	if left > 0 {
		p.lookAgain(left)
	}
	return left <= 0
}

func (f *CAPI) reconcile(ctx context.Context, name string) (time.Duration, error) {
	f.mu.Lock()
	p := &pass{CAPI: f, Workload: *f.workloads[name]}
	f.mu.Unlock()
	cluster, exists := f.kinds["Cluster"].Get(f.Name, name)
	if !exists {
		return 0, nil
	}
	units := slices.Concat(f.kinds[p.ControlPlane].Of(name), f.kinds["MachineDeployment"].Of(name), f.kinds["MachinePool"].Of(name))
	p.witness(units)
	if p.Frozen || kube.Field[bool](cluster.Object, "spec", "paused") {
		return 0, nil
	}
	faults := []error{p.playCluster(ctx, cluster, units)}
	for i, unit := range units {
		if (i == 0 || !p.StuckPools) && p.due(fmt.Sprint(unit.GetName(), "@", unit.GetGeneration())) {
			faults = append(faults, p.playUnit(ctx, unit))
		}
	}
	return p.again, errors.Join(faults...)
}

func (p *pass) wanted(unit *kube.Object) string {
	path, _ := p.paths(unit.GetKind())
	return kube.Text(unit.Object, path...)
}

func (p *pass) machines(unit *kube.Object) []*kube.Object {
	return slices.DeleteFunc(p.kinds["Machine"].Of(p.Workload.Name), func(machine *kube.Object) bool {
		return machine.GetLabels()[unitLabel] != unit.GetName()
	})
}

func kubeletOf(machine *kube.Object) string {
	return kube.Text(machine.Object, "status", "nodeInfo", "kubeletVersion")
}

// witness records each new request, and holds it against the rules of version skew.
func (p *pass) witness(units []*kube.Object) {
	for i, unit := range units {
		name, wanted := strings.TrimPrefix(unit.GetName(), p.Workload.Name+"-"), p.wanted(unit)
		before := p.asked[name]
		if p.asked[name] = wanted; before == "" || before == wanted {
			continue
		}
		var faults []string
		to := version.Read(wanted)
		if lead := to.MinorsAbove(version.Read(before)); lead > 1 || to.Compare(version.Read(before)) < 0 {
			faults = append(faults, fmt.Sprintf("%s went from %s to %s", name, before, wanted))
		}
		for _, machine := range p.kinds["Machine"].Of(p.Workload.Name) {
			kubelet, inControlPlane := version.Read(kubeletOf(machine)), machine.GetLabels()[unitLabel] == units[0].GetName()
			if i == 0 && to.MinorsAbove(kubelet) > 1 || i > 0 && inControlPlane && kubelet.Compare(to) < 0 {
				faults = append(faults, fmt.Sprintf("%s was asked for %s while %s ran %s", name, wanted, machine.GetName(), kubelet))
			}
		}
		p.mu.Lock()
		record := p.workloads[p.Workload.Name]
		record.Moves, record.Faults = append(record.Moves, name+" "+wanted), append(record.Faults, faults...)
		p.mu.Unlock()
	}
}

// playCluster hands a topology's version down, control plane first. As upstream's
// once did, it calls the topology reconciled as soon as the last pool has been told.
func (p *pass) playCluster(ctx context.Context, cluster *kube.Object, units []*kube.Object) error {
	summary := "Ready"
	if p.generation == Newest {
		summary = "Available"
	}
	conditions := list{p.condition(cluster, summary, true, "")}
	if p.Offline {
		conditions = list{p.condition(cluster, summary, false, "the API server does not answer")}
	}
	if wanted := kube.Text(cluster.Object, "spec", "topology", "version"); wanted != "" && p.wanted(units[0]) != "" {
		if !p.due(fmt.Sprint("topology@", cluster.GetGeneration())) {
			return nil
		}
		untold := slices.IndexFunc(units, func(unit *kube.Object) bool { return p.wanted(unit) != wanted })
		if untold == 0 || untold > 0 && kube.Text(units[0].Object, "status", "version") == wanted {
			path, _ := p.paths(units[untold].GetKind())
			patch := &kube.Object{Object: fields{}}
			set(patch, wanted, path...)
			if err := p.kinds[units[untold].GetKind()].update(ctx, units[untold], patch.Object); err != nil {
				return err
			}
		}
		conditions = append(conditions, p.condition(cluster, "TopologyReconciled", untold < 0, ""))
	}
	return p.kinds["Cluster"].update(ctx, cluster, fields{"status": fields{"observedGeneration": cluster.GetGeneration(), "conditions": conditions}})
}

func (p *pass) playUnit(ctx context.Context, unit *kube.Object) error {
	wanted, status := p.wanted(unit), fields{"observedGeneration": unit.GetGeneration()}
	var err error
	switch unit.GetKind() {
	case Managed:
		status["externalManagedControlPlane"], status["version"] = true, version.Read(wanted).Series()
	case "MachinePool":
		err = p.playNodePool(ctx, unit, status)
	default:
		err = p.roll(ctx, unit)
		p.count(unit, status)
	}
	return errors.Join(err, p.kinds[unit.GetKind()].update(ctx, unit, fields{"status": status}))
}

// playNodePool claims at once to be whole; only its Node shows when it is.
func (p *pass) playNodePool(ctx context.Context, unit *kube.Object, status fields) error {
	name := p.CAPI.Name + "-" + unit.GetName()
	status["replicas"], status["readyReplicas"], status["nodeRefs"] = p.Replicas, p.Replicas, list{fields{"name": name}}
	node := kube.Nodes.New("", name, fields{})
	if _, err := p.nodes.create(ctx, kube.Nodes, node); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	if p.StuckDrain {
		return nil
	}
	_, err := p.nodes.patch(ctx, kube.Nodes, node, fields{"status": fields{"nodeInfo": nodeInfo(p.wanted(unit))}}, "status")
	return err
}

func (p *pass) templateOf(unit *kube.Object) string {
	_, path := p.paths(unit.GetKind())
	return kube.Text(unit.Object, append(path, "name")...)
}

func (p *pass) upToDate(unit, machine *kube.Object) bool {
	return kube.Text(machine.Object, "spec", "version") == p.wanted(unit) && machine.GetAnnotations()[unitLabel] == p.templateOf(unit)
}

// roll takes one step of a rolling update: add a machine, see it boot, drain an old one.
func (p *pass) roll(ctx context.Context, unit *kube.Object) error {
	machines, cache := p.machines(unit), p.kinds["Machine"]
	outdated := slices.IndexFunc(machines, func(machine *kube.Object) bool { return !p.upToDate(unit, machine) })
	for _, machine := range machines {
		switch {
		case machine.GetDeletionTimestamp() != nil && p.StuckDrain:
			return cache.update(ctx, machine, fields{"status": fields{"conditions": list{
				p.condition(machine, "DrainingSucceeded", false, "cannot evict pod db-0 as it would violate its disruption budget")}}})
		case machine.GetDeletionTimestamp() != nil:
			return cache.update(ctx, machine, fields{"metadata": fields{"finalizers": nil}})
		case kubeletOf(machine) != "":
		case p.due(machine.GetName()):
			p.lookAgain(atOnce)
			return cache.update(ctx, machine, fields{"status": fields{"nodeInfo": nodeInfo(machine.GetAnnotations()[bootsAs])}})
		default:
			return nil
		}
	}
	switch {
	case len(machines) < p.Replicas || len(machines) == p.Replicas && outdated >= 0:
		p.lookAgain(atOnce)
		return p.addMachine(ctx, unit)
	case outdated < 0:
		return nil
	case p.StuckDrain:
		if err := cache.update(ctx, machines[outdated], fields{"metadata": fields{"finalizers": list{drainFinalizer}}}); err != nil {
			return err
		}
	}
	return cache.remove(ctx, machines[outdated])
}

// boots is the kubelet that a new machine of a unit would run.
func (p *pass) boots(unit *kube.Object) (string, error) {
	template, exists := p.kinds["DevMachineTemplate"].Get(p.CAPI.Name, p.templateOf(unit))
	if !exists {
		return "", errors.New("its template is missing")
	}
	kubelet := strings.TrimPrefix(kube.Text(template.Object, "spec", "template", "spec", "backend", "docker", "customImage"), "node:")
	if name := kube.Text(unit.Object, "spec", "template", "spec", "bootstrap", "configRef", "name"); name != "" {
		if template, exists = p.kinds["RKE2ConfigTemplate"].Get(p.CAPI.Name, name); !exists {
			return "", errors.New("its bootstrap template is missing")
		}
		kubelet = kube.Text(template.Object, "spec", "template", "spec", "agentConfig", "version")
	}
	return cmp.Or(kubelet, p.wanted(unit)), nil
}

func (p *pass) addMachine(ctx context.Context, unit *kube.Object) error {
	kubelet, err := p.boots(unit)
	if err != nil {
		return err
	}
	p.mu.Lock()
	p.serial++
	name := fmt.Sprintf("%s-%05d", unit.GetName(), p.serial)
	p.mu.Unlock()
	infrastructure := p.object("DevMachine", name, p.Workload.Name, fields{"backend": fields{"docker": fields{}}})
	infrastructure.SetAnnotations(map[string]string{capiGroup + "/cloned-from-name": p.templateOf(unit), capiGroup + "/cloned-from-groupkind": "DevMachineTemplate." + infraGroup})
	machine := p.object("Machine", name, p.Workload.Name, fields{"clusterName": p.Workload.Name, "version": p.wanted(unit),
		"bootstrap": fields{"dataSecretName": name}, "infrastructureRef": p.refer("DevMachine", name)})
	machine.SetAnnotations(map[string]string{unitLabel: p.templateOf(unit), bootsAs: kubelet})
	set(machine, unit.GetName(), "metadata", "labels", unitLabel)
	if unit.GetKind() == "MachineDeployment" {
		set(machine, unit.GetName(), "metadata", "labels", capiGroup+"/deployment-name")
	} else {
		set(machine, "", "metadata", "labels", capiGroup+"/control-plane")
		machine.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: unit.GetAPIVersion(), Kind: unit.GetKind(), Name: unit.GetName(), UID: unit.GetUID()}})
	}
	return errors.Join(p.kinds["DevMachine"].create(ctx, infrastructure), p.kinds["Machine"].create(ctx, machine))
}

// count fills in a unit's counters and, where its API has one, its lowest version.
func (p *pass) count(unit *kube.Object, status fields) {
	machines := p.machines(unit)
	var upToDate, ready int
	var versions []version.Version
	for _, machine := range machines {
		if p.upToDate(unit, machine) {
			upToDate++
		}
		if kubeletOf(machine) != "" {
			ready++
		}
		versions = append(versions, version.Read(kube.Text(machine.Object, "spec", "version")))
	}
	status["replicas"], status["readyReplicas"] = len(machines), ready
	if p.generation == Newest {
		status["upToDateReplicas"] = upToDate
	} else {
		status["updatedReplicas"] = upToDate
	}
	if len(versions) > 0 && (unit.GetKind() == Kubeadm || unit.GetKind() == RKE2 && p.generation != Oldest) {
		status["version"] = slices.MinFunc(versions, version.Order).Original()
	}
}
