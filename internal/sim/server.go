// Package sim plays a fleet's hub on a real kube-apiserver and etcd: it stands in
// for the platforms' controllers, with their delays, stale status and faults.
package sim

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/refit-fleet/refit/internal/kube"
)

// Context is the name of the context in a server's kubeconfig.
const Context = "hub"

const startTimeout = 2 * time.Minute

// Server is a kube-apiserver and its etcd, on loopback.
type Server struct {
	// Kubeconfig is the path of a file with one context, whose user is an admin.
	Kubeconfig string
	// Etcd is the URL of its storage.
	Etcd string
	// Client and API are the simulator's own; API also writes status.
	Client *kube.Client
	API    dynamic.Interface

	dir, address, token string
	etcd, apiserver     *Process
	apiserverArgs       []string
}

// StartServer starts a server with its files in dir.
func StartServer(ctx context.Context, dir string) (server *Server, err error) {
	ports, err := FreePorts(3)
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir, token: rand.Text(), Kubeconfig: filepath.Join(dir, "kubeconfig"), address: fmt.Sprintf("https://127.0.0.1:%d", ports[2])}
	defer func() {
		if err != nil {
			s.Stop()
		}
	}()
	if err := errors.Join(s.writeCredentials(), s.WriteKubeconfig(s.Kubeconfig, "", "")); err != nil {
		return nil, err
	}
	clients, peers := fmt.Sprintf("http://127.0.0.1:%d", ports[0]), fmt.Sprintf("http://127.0.0.1:%d", ports[1])
	s.Etcd = clients
	if s.etcd, err = StartProcess(s.path("etcd.log"), nil, asset("etcd"), "--data-dir="+s.path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+clients, "--advertise-client-urls="+clients,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers); err != nil {
		return nil, err
	}
	s.apiserverArgs = []string{"--etcd-servers=" + clients, "--cert-dir=" + dir, fmt.Sprintf("--secure-port=%d", ports[2]),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.0.0.0/24", "--authorization-mode=RBAC", "--token-auth-file=" + s.path("tokens.csv"),
		"--service-account-issuer=" + s.address, "--service-account-key-file=" + s.path("accounts.key"),
		"--service-account-signing-key-file=" + s.path("accounts.key")}
	return s, s.Restart(ctx)
}

// asset finds a program where setup-envtest puts it, or else leaves it to PATH.
func asset(program string) string {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		return filepath.Join(dir, program)
	}
	return program
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) writeCredentials() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(s.path("accounts.key"), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), 0o600),
		os.WriteFile(s.path("tokens.csv"), []byte(s.token+",admin,admin,system:masters\n"), 0o600))
}

// WriteKubeconfig writes a kubeconfig that acts as user, or as an admin if that
// is empty, and reaches the server at address, or directly if that is empty.
func (s *Server) WriteKubeconfig(path, user, address string) error {
	if address == "" {
		address = s.address
	}
	return clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: Context,
		Contexts:       map[string]*clientcmdapi.Context{Context: {Cluster: Context, AuthInfo: Context}},
		Clusters:       map[string]*clientcmdapi.Cluster{Context: {Server: address, CertificateAuthority: s.path("apiserver.crt")}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{Context: {Token: s.token, Impersonate: user}},
	}, path)
}

// selfContainedKubeconfig is an admin's kubeconfig that names no file, as a hub keeps one in a Secret.
func (s *Server) selfContainedKubeconfig() ([]byte, error) {
	config, err := clientcmd.LoadFromFile(s.Kubeconfig)
	if err == nil {
		err = clientcmdapi.FlattenConfig(config)
	}
	if err != nil {
		return nil, err
	}
	return clientcmd.Write(*config)
}

// Config is an admin's connection.
func (s *Server) Config() *rest.Config {
	return &rest.Config{Host: s.address, BearerToken: s.token, QPS: -1, UserAgent: "refit-sim", WarningHandler: rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{CAFile: s.path("apiserver.crt")}}
}

// Crash kills the API server, and leaves etcd.
func (s *Server) Crash() { s.apiserver.Kill() }

// Restart starts the API server, and returns once it answers.
func (s *Server) Restart(ctx context.Context) (err error) {
	if s.apiserver, err = StartProcess(s.path("apiserver.log"), nil, asset("kube-apiserver"), s.apiserverArgs...); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		if err := errors.Join(s.etcd.Failure(), s.apiserver.Failure()); err != nil {
			return false, err
		}
		return s.answers(ctx), nil
	})
}

func (s *Server) answers(ctx context.Context) bool {
	client, err := kube.Connect(s.Config())
	if err != nil {
		return false
	}
	if _, err := client.Identity(ctx); err != nil {
		return false
	}
	if s.Client == nil {
		s.Client = client
		s.API, err = dynamic.NewForConfig(s.Config())
	}
	return err == nil
}

// Stop ends both processes.
func (s *Server) Stop() {
	for _, process := range []*Process{s.apiserver, s.etcd} {
		if process != nil {
			process.Kill()
		}
	}
}
