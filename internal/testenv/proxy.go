package testenv

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/refit-fleet/refit/internal/sim"
)

// Proxy returns the path of a kubeconfig whose requests go to handle, over HTTP/1.1. It may pass them on to the hub.
func Proxy(t testing.TB, server *sim.Server, handle func(out http.ResponseWriter, r *http.Request, hub http.Handler)) string {
	t.Helper()
	transport, err := rest.TransportFor(server.Config())
	Must(t, err)
	address, err := url.Parse(server.Config().Host)
	Must(t, err)
	hub := &httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(address) }, ErrorLog: log.New(io.Discard, "", 0)}
	proxy := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) { handle(out, r, hub) }))
	t.Cleanup(proxy.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: sim.Context,
		Contexts:       map[string]*clientcmdapi.Context{sim.Context: {Cluster: "proxy"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: proxy.URL}},
	}, path))
	return path
}

// IsSearch is IsList without the requests for one name in one namespace. Those read one object,
// and are the API's way to learn where a watch of it must start.
func IsSearch(r *http.Request) bool {
	isNamed := strings.HasPrefix(r.URL.Query().Get("fieldSelector"), "metadata.name=")
	namesOneObject := isNamed && strings.Contains(r.URL.Path, "/namespaces/")
	return IsList(r) && !namesOneObject
}

// IsList reports whether a request lists the objects of a named API group. A watch is no list.
func IsList(r *http.Request) bool {
	// The path is /apis/GROUP/VERSION/RESOURCE, with namespaces/NAME before the resource or not.
	depth := strings.Count(r.URL.Path, "/")
	isCollection := depth == 4 || depth == 6 && strings.Contains(r.URL.Path, "/namespaces/")
	return r.Method == http.MethodGet && strings.HasPrefix(r.URL.Path, "/apis/") && isCollection && !r.URL.Query().Has("watch")
}
