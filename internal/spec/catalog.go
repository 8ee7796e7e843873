package spec

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/refit-fleet/refit/internal/version"
)

// Platforms lists the platforms that a catalog entry may be limited to. The first is the default.
var Platforms = []string{"linux", "windows", "azurestack-linux", "azurestack-windows"}

// The operations that an incompatibility may forbid.
const (
	OperationCreate  = "CREATE"
	OperationUpgrade = "UPGRADE"
)

// Catalog is the versions on offer, and the rules for moving between them.
type Catalog struct {
	// Versions lists the versions, each as text or as an object. Unless there are updates, a cluster
	// can move only from a listed version, so list all that your clusters run.
	Versions []CatalogEntry `json:"versions"`
	// Updates are the rules that allow a move from one range of versions to another. Default: the
	// next-minor rule, which allows later patches and the whole next minor.
	Updates []UpdateRule `json:"updates,omitempty"`
	// ProviderIncompatibilities rules versions out for some providers. Default: none.
	ProviderIncompatibilities []Incompatibility `json:"providerIncompatibilities,omitempty"`
	// AllowSkips lets one hop skip a minor, which Kubernetes does not support for a control plane.
	// Default: false.
	AllowSkips bool `json:"allowSkips,omitempty"`
	// RollingComponents lists the components of a Giant Swarm release whose change replaces a node. It
	// affects only what `refit drift` reports. Default: the driver's own list.
	RollingComponents []string `json:"rollingComponents,omitempty"`
	// RulesOnly turns off the next-minor rule, so that only updates allow a move. Default: false.
	RulesOnly bool `json:"rulesOnly,omitempty"`
	// Addons says which versions of Kubernetes each add-on supports, for the built-in check add-ons.
	// Default: none.
	Addons []Addon `json:"addons,omitempty"`
}

// CatalogEntry is one version. It may be written as just that.
type CatalogEntry struct {
	// Version is a full version, such as 1.33.4 or 1.33.4+rke2r1.
	Version string `json:"version"`
	// Retired means that a cluster may be upgraded from this version, but never to it. Default: false.
	Retired bool `json:"retired,omitempty"`
	// Default makes this the version that the track named default leads to. Default: false.
	Default bool `json:"default,omitempty"`
	// DefaultFor makes this the default version on these platforms, where it wins over an entry that
	// sets default.
	DefaultFor []string `json:"defaultFor,omitempty"`
	// Platforms limits the entry to clusters on these platforms. Default: every platform.
	Platforms []string `json:"platforms,omitempty"`
	// MachineTemplates holds, by the kind of template, a merge patch that pins this version's image.
	// Refit creates a patched copy of the template for each control plane or pool that it moves.
	// Default: templates are left as they are.
	MachineTemplates map[string]map[string]any `json:"machineTemplates,omitempty"`
	// EndOfSupport is the last day on which this version's minor is supported, such as 2027-02-28. One
	// entry of a minor is enough. It is only shown, and stops no upgrade. Default: not known.
	EndOfSupport string `json:"endOfSupport,omitempty"`
}

// entryObject is a CatalogEntry without its methods, so that decoding one does not recurse.
type entryObject CatalogEntry

// UnmarshalText reads a bare version.
func (e *CatalogEntry) UnmarshalText(text []byte) error {
	e.Version = string(text)
	return nil
}

// UnmarshalJSON reads the stored form, which is always an object.
func (e *CatalogEntry) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, (*entryObject)(e))
}

func (e *CatalogEntry) decodeObject(d *decoder, node *yaml.Node, path string) {
	d.decode(node, (*entryObject)(e), path)
}

// AppliesOn reports whether the entry is visible on a platform.
func (e CatalogEntry) AppliesOn(platform string) bool {
	return len(e.Platforms) == 0 || slices.Contains(e.Platforms, platform)
}

// UpdateRule allows updates from one range to another, in Kubermatic's form.
type UpdateRule struct {
	// From is the range of versions that the rule moves from, such as 1.32.*.
	From string `json:"from"`
	// To is the range of versions that the rule moves to. In an automatic rule it must be one listed
	// version.
	To string `json:"to"`
	// Automatic makes the track named automatic follow this rule. Only one such rule may apply to a
	// version. Default: false.
	Automatic bool `json:"automatic,omitempty"`
	// AutomaticNodeUpdate implies automatic, and makes the kkp driver move the nodes as well as the
	// control plane. Default: false.
	AutomaticNodeUpdate bool `json:"automaticNodeUpdate,omitempty"`
}

// Incompatibility forbids a range of versions to some clusters, in Kubermatic's form.
type Incompatibility struct {
	// Provider is the provider whose clusters are affected, such as vsphere. Default: every provider.
	Provider string `json:"provider,omitempty"`
	// Version is the range of versions that is ruled out.
	Version string `json:"version"`
	// Condition is always, or a condition that the cluster must have: externalCloudProvider or
	// inTreeProvider.
	Condition string `json:"condition,omitempty"`
	// Operation is UPGRADE to keep routes away from the versions, or CREATE to hide them from `refit
	// versions list --provider`. SUPPORT is accepted and has no effect.
	Operation string `json:"operation,omitempty"`
}

func (c *Catalog) check(d *decoder) {
	if len(c.Versions) == 0 && !c.RulesOnly && len(c.RollingComponents) == 0 {
		d.fail("spec.versions", "must list at least one version")
	}
	c.checkVersions(d)
	checkAddons(d, c.Addons)
	checkRules(d, "spec", c.Updates, c.ProviderIncompatibilities)
	// Kubermatic's own rules may lack an operation or a condition, and then block
	// nothing. In a Catalog that someone wrote, that is a mistake.
	if c.RulesOnly {
		return
	}
	for i, rule := range c.ProviderIncompatibilities {
		path := index("spec.providerIncompatibilities", i)
		d.oneOf(path+".operation", rule.Operation, OperationCreate, OperationUpgrade, "SUPPORT")
		d.oneOf(path+".condition", rule.Condition, "always", "externalCloudProvider", "inTreeProvider")
	}
}

// checkVersions checks each entry. On each platform a version may be listed once,
// and a distribution may have one default.
func (c *Catalog) checkVersions(d *decoder) {
	entryWith := map[string]int{}
	requireUnique := func(i int, path, key, message string) {
		if earlier, repeated := entryWith[key]; repeated && earlier != i {
			d.fail(path, "%s, as in spec.versions[%d]", message, earlier)
		}
		entryWith[key] = i
	}
	for i := range c.Versions {
		entry := &c.Versions[i]
		path := index("spec.versions", i)
		parsed := entry.check(d, path)
		for _, platform := range Platforms {
			if !entry.AppliesOn(platform) {
				continue
			}
			requireUnique(i, path, platform+" "+entry.Version, entry.Version+" is listed for "+platform)
			if entry.Default {
				requireUnique(i, path+".default", platform+" default "+parsed.Distribution(), "is the default on "+platform)
			}
			if slices.Contains(entry.DefaultFor, platform) {
				requireUnique(i, path+".defaultFor", platform+" defaultFor "+parsed.Distribution(), "is the default for "+platform)
			}
		}
	}
}

func (e *CatalogEntry) check(d *decoder, path string) version.Version {
	parsed, err := version.Parse(e.Version)
	if err != nil {
		d.fail(path+".version", "%v", err)
	} else if parsed.Short() {
		d.fail(path+".version", "%q needs its patch number", e.Version)
	}
	e.Version = parsed.String()
	if _, err := time.Parse(time.DateOnly, e.EndOfSupport); e.EndOfSupport != "" && err != nil {
		d.fail(path+".endOfSupport", "%q is not a date such as 2027-02-28", e.EndOfSupport)
	}
	platform := func(path, name string) { d.oneOf(path, name, Platforms...) }
	d.each(path+".platforms", e.Platforms, platform)
	d.each(path+".defaultFor", e.DefaultFor, platform)
	for _, kind := range slices.Sorted(maps.Keys(e.MachineTemplates)) {
		patch := e.MachineTemplates[kind]
		at := join(path+".machineTemplates", kind)
		_, err := json.Marshal(patch)
		if err != nil || len(patch) != 1 || patch["spec"] == nil {
			d.fail(at, "must be a merge patch of the template's spec, such as {spec: {template: {spec: {ami: {id: ami-1}}}}}")
		} else if !strings.HasSuffix(kind, "Template") {
			d.fail(at, "must be the kind of a template, such as AWSMachineTemplate")
		}
	}
	return parsed
}

func checkRules(d *decoder, path string, updates []UpdateRule, incompatibilities []Incompatibility) {
	for i, rule := range updates {
		d.constraint(index(path+".updates", i)+".from", rule.From)
		d.constraint(index(path+".updates", i)+".to", rule.To)
	}
	for i, rule := range incompatibilities {
		d.constraint(index(path+".providerIncompatibilities", i)+".version", rule.Version)
	}
}

func (d *decoder) constraint(path, text string) {
	if _, err := version.ParseConstraint(text); err != nil {
		d.fail(path, "%v", err)
	}
}

// kubermaticConfiguration is the part of Kubermatic's configuration that is a catalog.
type kubermaticConfiguration struct {
	// Versions is the only part that Refit reads.
	Versions kubermaticVersions `json:"versions"`
}

func (kubermaticConfiguration) ignoresUnknownFields() {}

type kubermaticVersions struct {
	// Versions lists the versions on offer.
	Versions []string `json:"versions"`
	// Default is the one that becomes the catalog's default.
	Default string `json:"default"`
	// Updates is as in a Catalog.
	Updates []UpdateRule `json:"updates"`
	// ProviderIncompatibilities is as in a Catalog.
	ProviderIncompatibilities []Incompatibility `json:"providerIncompatibilities"`
	// ExternalClusters is ignored.
	ExternalClusters ignored `json:"externalClusters"`
}

func readKubermatic(d *decoder, node *yaml.Node) Document[Catalog] {
	var written envelope[kubermaticConfiguration]
	d.decode(node, &written, "")
	d.name("metadata.name", written.Metadata.Name)
	given := written.Spec.Versions
	checkRules(d, "spec.versions", given.Updates, given.ProviderIncompatibilities)
	catalog := Catalog{Versions: []CatalogEntry{}, Updates: given.Updates, ProviderIncompatibilities: given.ProviderIncompatibilities, RulesOnly: true}
	var listed []version.Version
	for i, text := range given.Versions {
		if parsed, err := version.Parse(text); err != nil {
			d.fail(index("spec.versions.versions", i), "%v", err)
		} else if !slices.ContainsFunc(listed, parsed.Is) {
			listed = append(listed, parsed)
			catalog.Versions = append(catalog.Versions, CatalogEntry{Version: parsed.String(), Default: parsed.Is(version.Read(given.Default))})
		}
	}
	document := NewDocument(KindCatalog, written.Metadata.Name, catalog)
	document.Metadata = written.Metadata.keptMetadata(document.Name())
	document.Origin = d.origin()
	return document
}
