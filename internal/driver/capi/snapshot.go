package capi

import (
	"cmp"
	"fmt"

	"github.com/refit-fleet/refit/internal/catalog"
	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
)

// snapshot is one cluster's objects, from a hub or from a file.
type snapshot struct {
	cluster clusterObject
	// units are the control plane, then the pools; none if the control plane cannot be read.
	units    []unitObject
	machines []machineObject
	sets     []setObject
	// class is read for a survey alone.
	class class
	// unreadable says why there are no units.
	unreadable string
}

func (s snapshot) noControlPlane(cause string) snapshot {
	wanted := s.cluster.controlPlane
	s.units = nil
	s.unreadable = fmt.Sprintf("its control plane %s/%s cannot be read: %s", wanted.Kind, wanted.name, cause)
	if wanted.name == "" {
		s.unreadable = "it has no control plane object"
	}
	return s
}

// model is the cluster as the rules of drift see it. known may be nil.
func (s snapshot) model(known details) drift.Cluster {
	model := s.cluster.Cluster
	if len(s.class.versions) > 0 {
		topology := *model.Topology // the cache has the original
		topology.Class = s.cluster.class.name
		topology.ClassVersions = s.class.versions
		model.Topology = &topology
	}
	for _, set := range s.sets {
		model.PauseReason = cmp.Or(model.PauseReason, set.pauseReason)
		if set.standalone {
			model.StandaloneSets = append(model.StandaloneSets, set.StandaloneSet)
		}
	}
	model.Units = make([]drift.Unit, len(s.units))
	index := make(map[string]int, len(s.units))
	for i, unit := range s.units {
		model.Units[i] = unit.Unit
		index[unit.String()] = i
		model.Units[i].OutsideTopology = model.Topology != nil && s.units[0].topologyOwned && !unit.topologyOwned
	}
	for _, machine := range s.machines {
		if i, owned := index[machine.owner]; owned {
			if model.Units[i].Machines == nil {
				model.Units[i].Machines = make([]drift.Machine, 0, min(int64(len(s.machines)), max(1, s.units[i].Replicas.Existing)))
			}
			model.Units[i].Machines = append(model.Units[i].Machines, known.complete(s.cluster.Namespace, machine, s.units[i]))
			model.Units[i].PauseReason = cmp.Or(model.Units[i].PauseReason, machine.pauseReason)
		} else if !machine.Deleting {
			model.StandaloneMachines = append(model.StandaloneMachines, machine.Machine)
		}
	}
	for i, unit := range s.units {
		if i == 0 {
			unit.chooseControlPlaneEvidence(&model.Units[i])
		} else {
			unit.choosePoolEvidence(&model.Units[i], s.units[0].provider)
		}
	}
	if len(s.units) > 0 && s.units[0].provider.Suffix == suffixNone {
		dropSuffixes(&model)
	}
	return model
}

// dropSuffixes is for a provider that ignores a vendor's suffix, so that none is waited for.
func dropSuffixes(model *drift.Cluster) {
	for i := range model.Units {
		model.Units[i].Version = model.Units[i].Version.WithoutSuffix()
	}
	if model.Topology != nil {
		topology := *model.Topology // the cache has the original
		topology.Version = topology.Version.WithoutSuffix()
		model.Topology = &topology
	}
}

func (c clusterObject) ref(source string) fleet.Ref {
	return fleet.Ref{Source: source, Namespace: c.Namespace, Name: c.Meta.Name, UID: c.UID}
}

func (s snapshot) ref(source string) fleet.Ref { return s.cluster.ref(source) }

func (s snapshot) listed(source string, model drift.Cluster) fleet.Cluster {
	listed := fleet.Cluster{Ref: s.ref(source), Labels: s.cluster.Labels, Unhealthy: cmp.Or(s.unreadable, model.HealthProblem())}
	model.DescribeTransition(&listed)
	if len(s.units) > 0 {
		listed.Version = model.Running().String()
	}
	return listed
}

// unknown is the observation of a cluster that cannot be compared with anything, if this is one.
func (s snapshot) unknown(source string, model drift.Cluster, started bool) (fleet.Observation, bool) {
	cause := s.unreadable
	if cause == "" {
		cause = model.Unusable()
	}
	seen := drift.Unreadable(cause, started)
	seen.Cluster = s.listed(source, model)
	return seen, cause != ""
}

// survey measures one cluster against a request's target.
func (s snapshot) survey(source string, model drift.Cluster, request driver.Request, router *catalog.Router) fleet.Finding {
	if seen, unknown := s.unknown(source, model, false); unknown {
		seen.Blocked = seen.Unknown // with no version to start from, there is no route to pin
		return fleet.Finding{Observation: seen}
	}
	row := s.units[0].provider
	traits := catalog.Traits{Provider: s.cluster.provider, Distribution: cmp.Or(row.Distribution, model.Wanted().Distribution())}.Labelled(s.cluster.Labels)
	found := model.Survey(request.TargetFor(s.ref(source)), traits, router, request.Parts)
	found.Cluster = s.listed(source, model)
	if err := row.checkSuffixes(found.Goal.Hops, model.Start()); err != nil {
		found.Goal = fleet.Goal{}
		found.Steps = nil
		found.Blocked = err.Error()
	}
	found.Warnings = drift.LeftOutWarnings(model.LeftOut)
	if s.class.warning != "" {
		found.Warnings = append(found.Warnings, s.class.warning)
	}
	return found
}
