package catalog

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/version"
)

// point is 1.minor.patch. The oracle below works on these alone, and shares no code with the catalog.
type point struct{ minor, patch int }

func (p point) String() string { return fmt.Sprintf("1.%d.%d", p.minor, p.patch) }

func (p point) rank() int { return p.minor*100 + p.patch }

type world struct {
	listed            []point // ascending
	retired, excluded map[point]bool
	rules             map[[2]int]bool
	allowSkips        bool
}

func randomWorld(random *rand.Rand) (w world, written spec.Catalog) {
	w = world{retired: map[point]bool{}, excluded: map[point]bool{}, rules: map[[2]int]bool{}, allowSkips: random.IntN(3) == 0}
	written.AllowSkips = w.allowSkips
	ruled := random.IntN(2) == 0
	for minor := 20; minor < 26; minor++ {
		for patch := range random.IntN(4) {
			p := point{minor, patch * 5}
			w.listed, w.retired[p], w.excluded[p] = append(w.listed, p), random.IntN(7) == 0, random.IntN(7) == 0
			written.Versions = append(written.Versions, spec.CatalogEntry{Version: p.String(), Retired: w.retired[p]})
			if w.excluded[p] {
				written.ProviderIncompatibilities = append(written.ProviderIncompatibilities,
					spec.Incompatibility{Version: p.String(), Condition: always, Operation: spec.OperationUpgrade})
			}
		}
		for to := minor - 1; ruled && to < minor+3; to++ {
			if random.IntN(4) > 0 {
				w.rules[[2]int{minor, to}] = true
				written.Updates = append(written.Updates, spec.UpdateRule{From: fmt.Sprintf("1.%d.*", minor), To: fmt.Sprintf("1.%d.*", to)})
			}
		}
	}
	random.Shuffle(len(written.Versions), func(i, j int) { written.Versions[i], written.Versions[j] = written.Versions[j], written.Versions[i] })
	return w, written
}

func (w world) legal(from, to point) bool {
	if to.rank() <= from.rank() || w.retired[to] || w.excluded[to] || to.minor > from.minor+1 && !w.allowSkips {
		return false
	} else if len(w.rules) > 0 {
		return w.rules[[2]int{from.minor, to.minor}]
	}
	next := w.listed[slices.IndexFunc(w.listed, func(p point) bool { return p.rank() > from.rank() && !w.retired[p] })]
	return to.minor <= max(from.minor+1, next.minor)
}

// best tries every path of each length in turn, newest first.
func (w world) best(from, to point) []string {
	var extend func(at point, hops int) []string
	extend = func(at point, hops int) []string {
		for _, next := range slices.Backward(w.listed) {
			if !w.legal(at, next) {
				continue
			} else if hops == 1 && next == to {
				return []string{next.String()}
			} else if hops == 1 || next.rank() >= to.rank() {
				continue
			} else if rest := extend(next, hops-1); rest != nil {
				return append([]string{next.String()}, rest...)
			}
		}
		return nil
	}
	for hops := 1; hops <= len(w.listed); hops++ {
		if path := extend(from, hops); path != nil {
			return path
		}
	}
	return nil
}

func TestAPathIsLegalShortestAndNewest(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	long, blocked := 0, 0
	for range 3000 {
		w, written := randomWorld(random)
		if len(w.listed) < 2 {
			continue
		}
		from, to := w.listed[random.IntN(len(w.listed)/2)], w.listed[random.IntN(len(w.listed))]
		path, err := New(new(spec.NewDocument(spec.KindCatalog, "c", written))).Path(version.Read(from.String()), version.Read(to.String()), Traits{})
		got := []string{}
		for _, hop := range path {
			got = append(got, hop.String())
		}
		want := w.best(from, to)
		if !slices.Equal(got, want) || (err != nil) != (want == nil && from != to) || err != nil && strings.Contains(err.Error(), "%!") {
			t.Fatalf("%s to %s in %+v:\n got %v, %v\nwant %v", from, to, written, got, err, want)
		}
		if len(got) > 2 {
			long++
		} else if err != nil {
			blocked++
		}
	}
	if long < 50 || blocked < 50 {
		t.Fatalf("only %d long and %d blocked paths were tried", long, blocked)
	}
}

func TestATargetIsResolvedForEachCluster(t *testing.T) {
	set, err := spec.Parse(spec.File{Name: "c.yaml", Data: []byte(`{apiVersion: refit.dev/v1, kind: Catalog, metadata: {name: c}, spec: {
  versions: [1.31.2, 1.31.7, {version: 1.32.8, default: true}, 1.33.1, {version: 1.33.4, platforms: [linux]}, 1.32.8+rke2r1, 1.32.8+rke2r2],
  updates: [{from: 1.31.2, to: 1.31.7, automatic: true}, {from: 1.31.7, to: 1.32.8, automatic: true}, {from: 1.32.*, to: "<1.34"}],
  providerIncompatibilities: [{provider: aws, version: ">=1.33", condition: inTreeProvider, operation: UPGRADE}]}}`)})
	if err != nil {
		t.Fatal(err)
	}
	router := NewRouter(New(&set.Catalogs[0]))
	inTree := Traits{}.Labelled(map[string]string{ProviderLabel: "aws", ConditionsLabel: "other.inTreeProvider"})
	for _, c := range []struct {
		target spec.Target
		from   string
		traits Traits
		want   string
	}{
		{spec.Target{Version: "1.33"}, "1.32.8", Traits{}, "1.33.4"},
		{spec.Target{Version: "1.33"}, "1.32.8", Traits{Platform: "windows"}, "1.33.1"},
		{spec.Target{Version: "<1.34"}, "1.31.7", inTree, "1.32.8"},
		{spec.Target{Version: "1.33"}, "1.32.8", inTree, `1.33.4 is ruled out by the incompatibility {provider: aws, version: ">=1.33", condition: inTreeProvider}`},
		{spec.Target{Version: "1.34"}, "1.33.4", Traits{}, "catalog c offers no version in 1.34 for linux"},
		{spec.Target{Track: spec.TrackLatestPatch}, "1.31.2", Traits{}, "1.31.7"},
		{spec.Target{Track: spec.TrackLatestPatch}, "1.32.8+rke2r1", Traits{Distribution: version.RKE2}, "1.32.8+rke2r2"},
		{spec.Target{Version: "1.32.8"}, "1.32.8+rke2r1", Traits{Distribution: version.RKE2}, ""},
		{spec.Target{Version: "1.32.8+rke2r2"}, "1.31.7", Traits{}, "1.32.8+rke2r2 is a build of rke2, which the cluster does not run"},
		{spec.Target{Track: spec.TrackAutomatic}, "1.31.2", Traits{}, "1.31.7 1.32.8"},
		{spec.Target{Track: spec.TrackAutomatic}, "1.33.1", Traits{}, ""},
		{spec.Target{Track: spec.TrackDefault}, "1.31.7", Traits{}, "1.32.8"},
	} {
		route := router.Route(c.target, version.Read(c.from), c.traits)
		var got []string
		for _, hop := range route.Hops {
			got = append(got, hop.Version)
		}
		if route.Blocked != nil {
			got = append(got, route.Blocked.Error())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s from %s with %+v: got %v, want %s", c.target, c.from, c.traits, got, c.want)
		}
	}
}
