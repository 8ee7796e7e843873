package kube_test

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/testenv"
)

func isFromNew(r *http.Request) bool {
	if presented := r.TLS.PeerCertificates; len(presented) > 0 {
		return strings.HasPrefix(presented[0].Subject.CommonName, "new")
	}
	return r.Header.Get("Authorization") == "Bearer new"
}

// connectAs makes a client of a server that takes only the token or the certificate "new". rewrite changes the kubeconfig's user.
func connectAs(t *testing.T, user string) (client *kube.Client, rewrite func(user string)) {
	hub := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isFromNew(r) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"uid": "hub"}}`)
	}))
	hub.TLS = &tls.Config{ClientAuth: tls.RequestClientCert, MinVersion: tls.VersionTLS12}
	hub.StartTLS()
	t.Cleanup(hub.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	rewrite = func(user string) {
		testenv.Must(t, os.WriteFile(path, fmt.Appendf(nil, `{apiVersion: v1, kind: Config, contexts: [{name: hub, context: {cluster: hub, user: refit}}],
  clusters: [{name: hub, cluster: {server: %q, insecure-skip-tls-verify: true}}], users: [{name: refit, user: %s}]}`, hub.URL, user), 0o600))
	}
	rewrite(user)
	config, err := kube.Kubeconfig{Path: path}.Config("hub")
	testenv.Must(t, err)
	client, err = kube.Connect(config)
	testenv.Must(t, err)
	t.Cleanup(client.Close)
	return client, rewrite
}

func userWithCertificate(t *testing.T, name string) string {
	certificate, key, err := cert.GenerateSelfSignedCertKey(name, nil, nil)
	testenv.Must(t, err)
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("{client-certificate-data: %q, client-key-data: %q}", encode(certificate), encode(key))
}

func TestRotatedCredentialsAreReadWithNoRestart(t *testing.T) {
	for name, users := range map[string]struct{ before, after string }{
		"a token":                   {"{token: old}", "{token: new}"},
		"a certificate":             {userWithCertificate(t, "old"), userWithCertificate(t, "new")},
		"a certificate for a token": {"{token: old}", userWithCertificate(t, "new")},
	} {
		t.Run(name, func(t *testing.T) {
			client, rewrite := connectAs(t, users.before)
			_, err := client.Identity(t.Context())
			testenv.Equal(t, err != nil, true)
			rewrite(users.after)
			testenv.Await(t, "the new credentials to be used", func() bool {
				identity, _ := client.Identity(t.Context())
				return identity == "hub"
			})
		})
	}
}

func TestTheAuthProviderOIDCIsKnown(t *testing.T) {
	client, _ := connectAs(t, `{auth-provider: {name: oidc, config: {idp-issuer-url: "https://id.example", client-id: refit}}}`)
	_, err := client.Identity(t.Context())
	testenv.Contains(t, err.Error(), "refresh-token")
}

func TestACredentialPluginThatHangsKeepsToTheTimeLimit(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	testenv.Must(t, syscall.Mkfifo(pipe, 0o600))
	client, _ := connectAs(t, fmt.Sprintf(`{exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: cat, args: [%q]}}`, pipe))
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := client.Identity(ctx)
	testenv.Equal(t, errors.Is(err, context.DeadlineExceeded), true)
	testenv.Must(t, os.WriteFile(pipe, nil, 0o600))
}
