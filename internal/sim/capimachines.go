package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/version"
)

func (p *pass) templateOf(unit *kube.Object) string {
	_, path := p.paths(unit.GetKind())
	return kube.Text(unit.Object, append(path, "name")...)
}

func (p *pass) upToDate(unit, machine *kube.Object) bool {
	return kube.Text(machine.Object, "spec", "version") == p.wanted(unit) && machine.GetAnnotations()[unitLabel] == p.templateOf(unit)
}

// roll takes one step of a rolling update: add a machine, see it boot, drain an old one.
func (p *pass) roll(ctx context.Context, unit *kube.Object) error {
	machines := p.machines(unit)
	cache := p.kinds["Machine"]
	isPool := unit.GetKind() == "MachineDeployment"
	outdated := slices.IndexFunc(machines, func(machine *kube.Object) bool { return !p.upToDate(unit, machine) })
	for _, machine := range machines {
		switch {
		case machine.GetDeletionTimestamp() != nil && p.StuckDrain:
			return cache.update(ctx, machine, fields{"status": fields{"conditions": list{
				p.condition(machine, "DrainingSucceeded", false, "cannot evict pod db-0 as it would violate its disruption budget")}}})
		case machine.GetDeletionTimestamp() != nil:
			return cache.update(ctx, machine, fields{"metadata": fields{"finalizers": nil}})
		case kubeletOf(machine) != "":
		case p.NeverJoins && isPool && p.upToDate(unit, machine):
			return nil
		case p.due(machine.GetName()):
			p.lookAgain(atOnce)
			return cache.update(ctx, machine, fields{"status": fields{"nodeInfo": nodeInfo(machine.GetAnnotations()[bootsAs])}})
		default:
			return nil
		}
	}
	switch {
	case len(machines) < p.Replicas || len(machines) == p.Replicas && outdated >= 0 && (!p.NoSurge || !isPool):
		if isPool && p.failsPreflight(unit) {
			return nil
		}
		p.lookAgain(atOnce)
		return p.addMachine(ctx, unit)
	case outdated < 0 && len(machines) > p.Replicas:
		// A create whose reply was lost has been repeated.
		return cache.remove(ctx, machines[len(machines)-1])
	case outdated < 0:
		return nil
	case kube.Map(machines[outdated].Object, "metadata", "annotations")[capiGroup+"/paused"] != nil:
		return nil
	case p.StuckDrain:
		if err := cache.update(ctx, machines[outdated], fields{"metadata": fields{"finalizers": list{drainFinalizer}}}); err != nil {
			return err
		}
	}
	return cache.remove(ctx, machines[outdated])
}

// failsPreflight holds for a pool on another minor than its kubeadm control plane, which may make no machine.
func (p *pass) failsPreflight(pool *kube.Object) bool {
	controlPlanes := p.kinds[Kubeadm].Of(p.Workload.Name)
	return !p.seeding && len(controlPlanes) > 0 && version.Read(p.wanted(controlPlanes[0])).MinorsAbove(version.Read(p.wanted(pool))) != 0
}

// adoptTemplate makes the Cluster an owner of a unit's template, as upstream's controllers do with any that they use.
func (p *pass) adoptTemplate(ctx context.Context, unit *kube.Object) error {
	template, _ := p.kinds["DevMachineTemplate"].Get(p.CAPI.Name, p.templateOf(unit))
	cluster, _ := p.kinds["Cluster"].Get(p.CAPI.Name, p.Workload.Name)
	if template == nil || cluster == nil || p.seeding {
		return nil
	}
	owner := fields{"apiVersion": cluster.GetAPIVersion(), "kind": cluster.GetKind(), "name": cluster.GetName(), "uid": string(cluster.GetUID())}
	return p.kinds["DevMachineTemplate"].update(ctx, template, fields{"metadata": fields{"ownerReferences": list{owner}}})
}

// boots is the kubelet that a new machine of a unit would run.
func (p *pass) boots(unit *kube.Object) (string, error) {
	template, exists := p.kinds["DevMachineTemplate"].Get(p.CAPI.Name, p.templateOf(unit))
	if !exists {
		return "", errors.New("its template is missing")
	}
	kubelet := strings.TrimPrefix(kube.Text(template.Object, "spec", "template", "spec", "backend", "docker", "customImage"), "node:")
	if name := kube.Text(unit.Object, "spec", "template", "spec", "bootstrap", "configRef", "name"); name != "" {
		template, exists = p.kinds["RKE2ConfigTemplate"].Get(p.CAPI.Name, name)
		if !exists {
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
	return errors.Join(p.adoptTemplate(ctx, unit), p.kinds["DevMachine"].create(ctx, infrastructure), p.kinds["Machine"].create(ctx, machine))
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
	status["replicas"] = len(machines)
	status["readyReplicas"] = ready
	if unit.GetKind() == "MachineDeployment" {
		status["availableReplicas"] = ready
		if p.WarmingUp && unit.GetGeneration() > 1 {
			status["availableReplicas"] = max(0, ready-upToDate)
		}
	}
	if p.generation == Newest {
		status["upToDateReplicas"] = upToDate
	} else {
		status["updatedReplicas"] = upToDate
	}
	if len(versions) > 0 && (unit.GetKind() == Kubeadm || unit.GetKind() == RKE2 && p.generation != Oldest) {
		status["version"] = slices.MinFunc(versions, version.Order).Original()
	}
}
