package spec

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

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
	Versions                  []CatalogEntry    `json:"versions"`
	Updates                   []UpdateRule      `json:"updates,omitempty"`
	ProviderIncompatibilities []Incompatibility `json:"providerIncompatibilities,omitempty"`
	AllowSkips                bool              `json:"allowSkips,omitempty"`
	RollingComponents         []string          `json:"rollingComponents,omitempty"`
	// RulesOnly turns off the next-minor rule that applies when there are no Updates.
	RulesOnly bool `json:"rulesOnly,omitempty"`
}

// CatalogEntry is one version. It may be written as just that.
type CatalogEntry struct {
	Version    string   `json:"version"`
	Retired    bool     `json:"retired,omitempty"`
	Default    bool     `json:"default,omitempty"`
	DefaultFor []string `json:"defaultFor,omitempty"`
	Platforms  []string `json:"platforms,omitempty"`
	// MachineTemplates holds, by template kind, the merge patch that pins this version's image.
	MachineTemplates map[string]map[string]any `json:"machineTemplates,omitempty"`
}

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
	From                string `json:"from"`
	To                  string `json:"to"`
	Automatic           bool   `json:"automatic,omitempty"`
	AutomaticNodeUpdate bool   `json:"automaticNodeUpdate,omitempty"`
}

// Incompatibility forbids a range of versions to some clusters, in Kubermatic's form.
type Incompatibility struct {
	Provider  string `json:"provider,omitempty"`
	Version   string `json:"version"`
	Condition string `json:"condition,omitempty"`
	Operation string `json:"operation,omitempty"`
}

func (c *Catalog) check(d *decoder) {
	if len(c.Versions) == 0 && !c.RulesOnly && len(c.RollingComponents) == 0 {
		d.fail("spec.versions", "must list at least one version")
	}
	listed := map[string]int{}
	once := func(i int, path, key, what string) {
		if first, repeated := listed[key]; repeated && first != i {
			d.fail(path, "%s, as in spec.versions[%d]", what, first)
		}
		listed[key] = i
	}
	for i := range c.Versions {
		entry, path := &c.Versions[i], index("spec.versions", i)
		parsed := entry.check(d, path)
		for _, platform := range Platforms {
			if !entry.AppliesOn(platform) {
				continue
			}
			once(i, path, platform+" "+entry.Version, entry.Version+" is listed for "+platform)
			if entry.Default {
				once(i, path+".default", platform+" default "+parsed.Distribution(), "is the default on "+platform)
			}
			if slices.Contains(entry.DefaultFor, platform) {
				once(i, path+".defaultFor", platform+" defaultFor "+parsed.Distribution(), "is the default for "+platform)
			}
		}
	}
	checkRules(d, "spec", c.Updates, c.ProviderIncompatibilities)
	for i, rule := range c.ProviderIncompatibilities {
		// Kubermatic's own may lack these and so block nothing; in a Catalog that is a slip.
		if path := index("spec.providerIncompatibilities", i); !c.RulesOnly {
			d.oneOf(path+".operation", rule.Operation, OperationCreate, OperationUpgrade, "SUPPORT")
			d.oneOf(path+".condition", rule.Condition, "always", "externalCloudProvider", "inTreeProvider")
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
	platform := func(path, name string) { d.oneOf(path, name, Platforms...) }
	d.each(path+".platforms", e.Platforms, platform)
	d.each(path+".defaultFor", e.DefaultFor, platform)
	for _, kind := range slices.Sorted(maps.Keys(e.MachineTemplates)) {
		patch, at := e.MachineTemplates[kind], join(path+".machineTemplates", kind)
		if _, err := json.Marshal(patch); err != nil || len(patch) != 1 || patch["spec"] == nil {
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
	Versions kubermaticVersions `json:"versions"`
}

func (kubermaticConfiguration) ignoresUnknownFields() {}

type kubermaticVersions struct {
	Versions                  []string          `json:"versions"`
	Default                   string            `json:"default"`
	Updates                   []UpdateRule      `json:"updates"`
	ProviderIncompatibilities []Incompatibility `json:"providerIncompatibilities"`
	ExternalClusters          ignored           `json:"externalClusters"`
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
	document.Origin = d.Origin
	return document
}
