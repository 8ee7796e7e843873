package doctor

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/driver/drivers"
	"github.com/refit-fleet/refit/internal/endpoint"
	"github.com/refit-fleet/refit/internal/report"
	"github.com/refit-fleet/refit/internal/sources"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/store"
)

func TestWhatIsAFailureAndWhatOnlyAWarning(t *testing.T) {
	source := spec.Source{Driver: "capi"}
	connect := func(cause error, mustReach bool) Finding {
		return judgeConnectError("source eu", source, &sources.Error{Source: "eu", Cause: cause}, mustReach)
	}
	permissions := func(denials map[string]string) Finding {
		return judgePermissions("source eu permissions", source, denials, nil)[0]
	}
	for name, c := range map[string]struct {
		finding Finding
		result  Result
		fix     string
	}{
		"a durable primary":                      {judgeDatabase(report.Database{Writable: true, Durable: true}, "id"), OK, ""},
		"a database that cannot be written":      {judgeDatabase(report.Database{Durable: true}, "id"), Warning, "primary server"},
		"a database that is not durable":         {judgeDatabase(report.Database{Writable: true}, "id"), Warning, "fsync"},
		"no credentials where they are needed":   {connect(drivers.ErrNoCredentials, true), Failed, "add the context"},
		"no credentials for another's source":    {connect(drivers.ErrNoCredentials, false), Warning, "where this source's worker runs"},
		"a context that leads to another hub":    {connect(store.ErrOtherHub, false), Failed, "point the context back"},
		"a hub that does not answer":             {connect(errors.New("timeout"), false), Failed, "address and credentials"},
		"a hub with clusters":                    {judgeListing("source eu", source, 2, nil), OK, ""},
		"a hub with no cluster":                  {judgeListing("source eu", source, 0, nil), Warning, "driver and namespaces"},
		"a program that cannot list":             {judgeListing("source eu", spec.Source{Driver: "command"}, 0, errors.New("no")), Failed, "the program"},
		"a hub that cannot be listed":            {judgeListing("source eu", source, 0, errors.New("no")), Failed, "rbac/capi.yaml"},
		"every permission":                       {permissions(nil), OK, ""},
		"a missing permission that runs need":    {permissions(map[string]string{"": "patch"}), Failed, "role refit-capi"},
		"a missing permission for one feature":   {permissions(map[string]string{"images": "create"}), Warning, "only for images"},
		"a source that is served":                {judgeWorkers(report.Source{Name: "eu", Workers: 2}), OK, ""},
		"a source with no worker":                {judgeWorkers(report.Source{Name: "eu", Stale: true}), Warning, "refit worker --source eu"},
		"a source whose inventory is stale":      {judgeWorkers(report.Source{Name: "eu", Workers: 1, Stale: true}), Warning, "a scheduler runs"},
		"a source with objects that were missed": {judgeWorkers(report.Source{Name: "eu", Workers: 1, Leftovers: 3}), Warning, "copied_resources"},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Equal(t, c.finding.Result, c.result)
			testenv.Contains(t, c.finding.Fix, c.fix)
			testenv.Equal(t, c.finding.Fix == "", c.result == OK)
			if strings.Contains(c.finding.Detail, c.finding.Check) {
				t.Errorf("the detail %q repeats the name of its check", c.finding.Detail)
			}
		})
	}
}

func TestTheEndpointsAreCheckedWithoutACall(t *testing.T) {
	testenv.Equal(t, len(checkEndpoints(endpoint.File{})), 0)
	file := endpoint.File{Path: filepath.Join(t.TempDir(), "endpoints.yaml")}
	for list, want := range map[string]string{
		`endpoints: [{name: a, url: "https://a.example"}]`:                      "endpoints ok",
		`endpoints: [{name: a, url: "https://a.example", signingKeyFile: key}]`: "endpoint a failed",
		`endpoints: [{name: a, url: "https://a.example"}, {name: b}]`:           "endpoint b failed",
		`endpoint: []`: "endpoints failed",
	} {
		testenv.Must(t, os.WriteFile(file.Path, []byte(list), 0o600))
		findings := checkEndpoints(file)
		testenv.Equal(t, len(findings), 1)
		testenv.Equal(t, findings[0].Check+" "+string(findings[0].Result), want)
	}
}

func TestAStoredCheckWhoseEndpointIsNotListedIsNamed(t *testing.T) {
	set, err := spec.Parse(spec.File{Data: []byte(testenv.Documents(
		`Check good {http: {endpoint: a}}`, `Check misspelt {http: {endpoint: b}}`, `Check own {builtin: [drain]}`))})
	testenv.Must(t, err)
	file := endpoint.File{Path: filepath.Join(t.TempDir(), "endpoints.yaml")}
	testenv.Must(t, os.WriteFile(file.Path, []byte(`endpoints: [{name: a, url: "https://a.example"}]`), 0o600))
	results := func(file endpoint.File) (all []string) {
		for _, finding := range judgeChecks(set.Checks, file) {
			all = append(all, finding.Check+" "+string(finding.Result))
		}
		return all
	}
	testenv.Equal(t, results(file), []string{"check misspelt failed"})
	testenv.Equal(t, results(endpoint.File{}), []string{"check good warning", "check misspelt warning"})
}

func TestClustersThatShareAGitOpsToolShareAWarning(t *testing.T) {
	pool := driver.ManagedField{Tool: "Flux", Kind: "MachineDeployment", Path: []string{"spec", "version"}}
	fields := map[string][]driver.ManagedField{"eu/a": {pool, pool}, "eu/b": {pool}, "eu/c": {{Kind: "Cluster"}}, "eu/d": {{Tool: "Argo CD", Kind: "App"}}}
	findings := judgeManagedFields("source eu versions", fields, true)
	testenv.Equal(t, len(findings), 2)
	testenv.Equal(t, findings[0].Detail, "Argo CD manages the App, and may put the old version back (eu/d)")
	testenv.Equal(t, findings[1], warning("source eu versions",
		"Flux manages spec.version of the MachineDeployment, and may put the old version back (eu/a and 1 more)",
		"add spec.git to the Source, or have Flux ignore the field"))
	testenv.Contains(t, judgeManagedFields("", fields, false)[0].Fix, "driver: git")
}
