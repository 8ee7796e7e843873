package capi

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/refit-fleet/refit/internal/catalog"
	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

// Saved is Cluster API objects that were read from files. Its zero value is empty.
type Saved struct {
	clusters map[string]clusterObject // by driver.Key
	units    map[detailKey]unitObject
	pools    map[string][]detailKey
	machines map[string][]machineObject
	sets     map[string][]setObject
	classes  map[classRef]class
	details  details
	nodes    map[string]drift.Node
}

// Add takes in one object, of any kind.
func (s *Saved) Add(object *kube.Object) {
	if s.clusters == nil {
		*s = Saved{
			clusters: map[string]clusterObject{},
			units:    map[detailKey]unitObject{},
			pools:    map[string][]detailKey{},
			machines: map[string][]machineObject{},
			sets:     map[string][]setObject{},
			classes:  map[classRef]class{},
			details:  details{},
			nodes:    map[string]drift.Node{},
		}
	}
	owner := driver.Key(object.GetNamespace(), clusterOf(object))
	key := detailKey{object.GetNamespace(), object.GetKind(), object.GetName()}
	kind := refTo(object).GroupKind
	switch {
	case IsOwnCluster(object):
		s.clusters[driver.Key(object.GetNamespace(), object.GetName())] = trimCluster(object)
	case kind == machineKind:
		s.machines[owner] = append(s.machines[owner], trimMachine(object))
	case kind == machineSetKind:
		s.sets[owner] = append(s.sets[owner], trimSet(object))
	case kind == classKind:
		s.classes[classRef{object.GetNamespace(), object.GetName()}] = trimClass(object)
	case slices.Contains(poolKinds, kind):
		s.units[key] = trimUnit(object)
		s.pools[owner] = append(s.pools[owner], key)
	case isControlPlane(kind) || keepsPoolVersion(kind.Kind):
		s.units[key] = trimUnit(object)
	case kind.Kind == kube.Nodes.Kind:
		s.nodes[object.GetName()] = kube.NodeOf(object, spec.Selector{})
	default:
		s.details.add(object)
	}
}

// HasClusters reports whether any Cluster was added.
func (s *Saved) HasClusters() bool { return len(s.clusters) > 0 }

// IsOwnCluster reports whether an object is a Cluster that this driver compares. One that follows a release is not.
func IsOwnCluster(object *kube.Object) bool {
	return refTo(object).GroupKind == clusterKind && object.GetLabels()[drift.ReleaseLabel] == ""
}

// Survey is what the driver's would find on a hub that held these objects.
func (s *Saved) Survey(source string, request driver.Request) []fleet.Finding {
	router := catalog.NewRouter(request.Catalog)
	findings := make([]fleet.Finding, 0, len(s.clusters))
	for _, key := range slices.Sorted(maps.Keys(s.clusters)) {
		snap := s.snapshot(key)
		model := snap.model(s.details)
		if snap.cluster.Deleting || !request.Selects(snap.listed(source, model)) {
			continue
		}
		snap.withNodes(&model, false, s.savedNodes)
		findings = append(findings, snap.survey(source, model, request, router))
	}
	return findings
}

func (s *Saved) savedNodes() (map[string]drift.Node, error) {
	if len(s.nodes) == 0 {
		return nil, errors.New("none was saved")
	}
	return s.nodes, nil
}

// withInfrastructure completes a pool whose infrastructure object names its version.
func (s *Saved) withInfrastructure(pool unitObject) unitObject {
	if len(pool.provider.Version) == 0 {
		return pool
	}
	infrastructure, saved := s.units[detailKey{pool.namespace, pool.template().Kind, pool.template().name}]
	if !saved {
		return pool.withoutInfrastructure("it was not saved")
	}
	return pool.withInfrastructure(infrastructure)
}

func (s *Saved) snapshot(key string) snapshot {
	snap := snapshot{cluster: s.clusters[key], sets: s.sets[key], class: s.classes[s.clusters[key].class]}
	controlPlane, saved := s.units[detailKey{snap.cluster.Namespace, snap.cluster.controlPlane.Kind, snap.cluster.controlPlane.name}]
	if !saved {
		return snap.noControlPlane("it was not saved")
	}
	// An object may be in two of the files.
	pools := slices.Compact(slices.SortedFunc(slices.Values(s.pools[key]), func(a, b detailKey) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name))
	}))
	snap.units = []unitObject{controlPlane}
	for _, pool := range pools {
		if unit := s.units[pool]; !unit.deleting {
			snap.units = append(snap.units, s.withInfrastructure(unit))
		}
	}
	slices.SortStableFunc(s.machines[key], func(a, b machineObject) int { return cmp.Compare(a.Name, b.Name) })
	s.machines[key] = slices.CompactFunc(s.machines[key], func(a, b machineObject) bool { return a.Name == b.Name })
	snap.machines = s.machines[key]
	return snap
}
