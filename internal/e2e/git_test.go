package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/git/gittest"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

func controlPlaneFile(cluster string) string { return sim.ManifestPath(sim.Kubeadm, cluster+"-cp") }

func (e *environment) awaitJobReason(cluster, part string) {
	e.t.Helper()
	e.Await("t", `select strpos(reason, $2) > 0 from job_history where cluster_name = $1 order by job_id desc limit 1`, cluster, part)
}

func TestAStepThroughGitChangesOnlyTheVersionAndSaysWhatItWaitsFor(t *testing.T) {
	f, r := newGitFixture(t, sim.Workload{Name: "a", Version: "v1.32.9", Frozen: true})
	r.sync.Suspended.Store(true)
	f.start()
	f.apply(rollout("r", toNextMinor+"\n  changeRef: CHG-7"))
	f.awaitJobReason("a", "not synced yet")
	r.sync.Suspended.Store(false)
	f.awaitJobReason("a", "syncing")
	f.Change("a", func(w *sim.Workload) { w.Frozen = false })
	f.awaitEnd("r", plan.RunSucceeded, "")

	path := controlPlaneFile("a")
	testenv.Equal(t, r.file(path), strings.Replace(r.first[path], "v1.32.9", "v1.33.4", 1))
	commit := r.log()[0]
	testenv.Contains(t, commit.Message, "rollout r, run 1", f.Expand("hub/$F/a: control plane to 1.33.4"), "CHG-7")
	f.Expect("commit "+commit.Hash, `select detail from step_history`)
	for _, entry := range f.Get(sim.Kubeadm, "a-cp").GetManagedFields() {
		if entry.Manager != sim.SyncManager && entry.Subresource == "" && strings.Contains(entry.FieldsV1.String(), `"f:version"`) {
			t.Errorf("%s wrote the version", entry.Manager)
		}
	}
}

func TestACommitThatNeverSyncsIsRevertedWhenItsJobEnds(t *testing.T) {
	for name, end := range map[string]string{"a timeout": "\n  strategy: {stepTimeout: 8s}", "an abort": ""} {
		t.Run(name, func(t *testing.T) {
			f, r := newGitFixture(t, plainClusters("a")...)
			r.sync.Suspended.Store(true)
			f.start()
			f.apply(rollout("r", toNextMinor+end))
			state := plan.RunFailed
			if end == "" {
				f.awaitJobReason("a", "not synced yet")
				f.abort("r")
				state = plan.RunAborted
			}
			f.awaitEnd("r", state, "")
			testenv.Equal(t, r.file(controlPlaneFile("a")), r.first[controlPlaneFile("a")])
			testenv.Equal(t, []int{len(r.commitsOfRefit("Upgrade")), len(r.commitsOfRefit("Revert"))}, []int{1, 1})
			f.Expect("1", `select count(*) from event_log where type = 'git.reverted'`)
			f.Expect("t", `select strpos(reason, 'Refit reverted') > 0 from job_history`)
		})
	}
}

func TestARevertThatAnOutagePreventedIsMadeWhenTheServerIsBack(t *testing.T) {
	f, r := newGitFixture(t, plainClusters("a")...)
	r.sync.Suspended.Store(true)
	f.startAndAwaitWorker()
	f.apply(rollout("r", toNextMinor+"\n  strategy: {readyTimeout: 1s}"))
	f.awaitJobReason("a", "not synced yet")
	r.Stop()
	f.abort("r")
	f.awaitEnd("r", plan.RunAborted, "")
	f.expectJob("a", "cancelled", "may still take effect")
	testenv.Must(t, r.Start())
	f.Await("1", `select count(*) from event_log where type = 'git.reverted'`)
	testenv.Equal(t, r.file(controlPlaneFile("a")), r.first[controlPlaneFile("a")])
	f.Await("0", `select count(*) from moving`)
}

func TestARevertThatCameTooLateIsTakenBack(t *testing.T) {
	f, r := newGitFixture(t, sim.Workload{Name: "a", Version: "v1.32.9", Frozen: true})
	r.sync.Suspended.Store(true)
	f.start()
	f.apply(rollout("r", toNextMinor))
	f.awaitJobReason("a", "not synced yet")
	// The tool had fetched the commit, and applies it while the revert is being pushed.
	r.setOnPush(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		f.Patch(sim.Kubeadm, "a-cp", `{"spec": {"version": "v1.33.4"}}`)
		next.ServeHTTP(w, request)
	})
	f.abort("r")
	f.Await("git.reverted, git.restored", `select type from event_log where type like 'git.%' order by id`)
	testenv.Contains(t, r.file(controlPlaneFile("a")), "v1.33.4")
}

func TestACommitThatHasSyncedIsNotReverted(t *testing.T) {
	f, r := newGitFixture(t, sim.Workload{Name: "a", Version: "v1.32.9", Frozen: true})
	f.start()
	f.apply(rollout("r", toNextMinor))
	f.awaitJobReason("a", "syncing")
	f.abort("r")
	f.awaitEnd("r", plan.RunAborted, "")
	testenv.Contains(t, r.file(controlPlaneFile("a")), "v1.33.4")
}

func TestACommitThatIsPutBackBeforeItSyncsFailsItsJob(t *testing.T) {
	f, r := newGitFixture(t, plainClusters("a")...)
	r.sync.Suspended.Store(true)
	f.start()
	f.apply(rollout("r", toNextMinor))
	f.awaitJobReason("a", "not synced yet")
	r.putBack(controlPlaneFile("a"))
	f.awaitEnd("r", plan.RunFailed, "")
	f.expectJob("a", "failed", "put back in Git")
	f.expectJob("a", "failed", "by "+gittest.Rival)
}

func TestAJobWaitsWhileItsGitServerIsDown(t *testing.T) {
	f, r := newGitFixture(t, sim.Workload{Name: "a", Version: "v1.32.9", Pools: onePool})
	r.sync.Suspended.Store(true)
	f.start()
	f.apply(rollout("r", toNextMinor))
	f.awaitJobReason("a", "not synced yet")
	r.Stop()
	f.awaitJobReason("a", "the repository cannot be read")
	r.sync.Suspended.Store(false)
	f.Await("pending not_ready 1", `select state, reason_code, (select count(finished_at) from step_history) from jobs`)
	testenv.Must(t, r.Start())
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.expectMoves("a", "cp v1.33.4, md-0 v1.33.4")
}

func TestAClusterWithNoPlaceOrTwoOrALaterVersionIsBlockedAtTheSurvey(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, plainClusters("none", "one", "two", "later")...)
	files := f.manifests()
	delete(files, controlPlaneFile("none"))
	files["clusters/copy.yaml"] = files[controlPlaneFile("two")]
	r := f.syncFrom(gittest.New(t, files), files, "capi", "Commit")
	testenv.Must(t, r.sync.Stop())
	_, err := r.Edit(gittest.Main, "Jump", controlPlaneFile("later"), func(old string) string { return strings.Replace(old, "v1.32.9", "v1.35.0", 1) })
	testenv.Must(t, err)
	f.start()
	f.apply(rollout("r", toNextMinor))
	f.awaitJobReason("one", "not synced yet")
	f.expectJob("none", "blocked", "no manifest")
	f.expectJob("two", "blocked", "clusters/copy.yaml:")
	f.expectJob("later", "blocked", "has v1.35.0 already")
	testenv.Equal(t, len(r.commitsOfRefit("Upgrade")), 1)
}

func TestMarkedLinesMoveClustersThatHaveNoHub(t *testing.T) {
	t.Parallel()
	// Each text has the version, and then the cluster's name.
	texts := map[string]string{
		"main.tf":     "module \"eks\" {\r\n  cluster_version = \"%.4s\" # refit: %s\r\n}\r\n",
		"prod.tfvars": "kubernetes_version = \"%s\" // refit: %s\nother = \"1.32.9\"\n",
		"eksctl.yaml": "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata:\n  version: '%.4s' # refit: %s\n",
		"values.yaml": "\ufeffcluster:\n  kubernetesVersion: v%s   # refit: %s",
	}
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	testenv.Must(t, os.WriteFile(kubeconfig, nil, 0o600))
	e := newEnvironment(t, kubeconfig, strings.NewReplacer("$ALL", "kind=hubless").Replace)
	tenants := map[string]*sim.Tenant{}
	files := map[string]string{}
	var listed []string
	for path, text := range texts {
		tenants[path] = testenv.NewTenant(t, "1.32.9")
		testenv.AddContext(t, kubeconfig, tenants[path])
		files[path] = fmt.Sprintf(text, "1.32.9", tenants[path].Name)
		listed = append(listed, "{context: "+tenants[path].Name+", labels: {kind: hubless}}")
	}
	r := e.useRepository(gittest.New(t, files), files)
	e.apply("kind: Source\nmetadata: {name: cloud}\nspec: {driver: git, git: {endpoint: fleet}, clusters: [" + strings.Join(listed, ", ") + "]}")
	e.start()
	e.apply(rollout("r", toNextMinor+"\n  strategy: {maxConcurrency: 4}"))
	for path, tenant := range tenants {
		e.awaitJobReason(tenant.Name, "not synced yet")
		testenv.Equal(t, r.file(path), fmt.Sprintf(texts[path], "1.33.4", tenant.Name))
		testenv.Must(t, tenant.SetVersion(t.Context(), "1.33.4"))
	}
	e.awaitEnd("r", plan.RunSucceeded, "")
	e.Expect("upgraded 4", `select state, count(*) from job_history group by 1`)
}

func TestAClusterWithNoHubEndsBadlyIfItHasNoMarkOrNeverSyncs(t *testing.T) {
	t.Parallel()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	testenv.Must(t, os.WriteFile(kubeconfig, nil, 0o600))
	e := newEnvironment(t, kubeconfig, strings.NewReplacer("$ALL", "kind=hubless").Replace)
	marked, unmarked := testenv.NewTenant(t, "1.32.9"), testenv.NewTenant(t, "1.32.9")
	testenv.AddContext(t, kubeconfig, marked)
	testenv.AddContext(t, kubeconfig, unmarked)
	files := map[string]string{"prod.tfvars": `kubernetes_version = "1.32.9" // refit: ` + marked.Name + "\n"}
	r := e.useRepository(gittest.New(t, files), files)
	e.apply(fmt.Sprintf("kind: Source\nmetadata: {name: cloud}\nspec: {driver: git, git: {endpoint: fleet}, "+
		"clusters: [{context: %s, labels: {kind: hubless}}, {context: %s, labels: {kind: hubless}}]}", marked.Name, unmarked.Name))
	e.start()
	e.apply(rollout("r", toNextMinor+"\n  strategy: {stepTimeout: 8s}"))
	e.awaitEnd("r", plan.RunFailed, "")
	const ending = `select state, strpos(reason, $2) > 0 from job_history where cluster_name = $1`
	e.Expect("blocked t", ending, unmarked.Name, "refit: "+unmarked.Name)
	e.Expect("timed_out t", ending, marked.Name, "not synced yet")
	testenv.Equal(t, r.file("prod.tfvars"), files["prod.tfvars"])
}
