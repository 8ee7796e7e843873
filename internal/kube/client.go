package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// FieldManager is the name under which Refit's writes are recorded.
const FieldManager = "refit"

const (
	requestTimeout = 30 * time.Second
	pageSize       = 1000
	// watchIdleTimeout ends a watch that has gone silent without closing, so that it
	// is made again. A healthy API server sends a bookmark about once a minute.
	watchIdleTimeout = 3 * time.Minute
)

// Object is any API object.
type Object = unstructured.Unstructured

// Resource is a kind of object at one API version.
type Resource struct {
	schema.GroupVersionResource
	// Kind is the objects' kind field, such as Cluster.
	Kind string
}

// NewResource describes a kind.
func NewResource(group, version, plural, kind string) Resource {
	return Resource{schema.GroupVersionResource{Group: group, Version: version, Resource: plural}, kind}
}

// APIVersion returns the resource's apiVersion field.
func (r Resource) APIVersion() string { return r.GroupVersion().String() }

// New makes an object of this kind with the given top-level fields.
func (r Resource) New(namespace, name string, fields map[string]any) *Object {
	object := &Object{Object: fields}
	object.SetAPIVersion(r.APIVersion())
	object.SetKind(r.Kind)
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

// Client talks to one API server. Each call has a deadline, and each write is
// strictly validated.
type Client struct {
	api  dynamic.Interface
	raw  rest.Interface
	http *http.Client

	watchIdleTimeout time.Duration
}

// Connect makes a client. It sends no request.
func Connect(config *rest.Config) (*Client, error) {
	config = dynamic.ConfigFor(config)
	config.UserAgent = FieldManager
	config.WarningHandler = rest.NoWarnings{}
	// A run's concurrency bounds the load, and the server's priority and
	// fairness protects the server. A client-side limit would only delay withdrawals.
	config.QPS = -1
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	if config.ExecProvider != nil {
		httpClient.Transport = impatientTransport{httpClient.Transport}
	}
	raw, err := rest.UnversionedRESTClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &Client{api: dynamic.New(raw), raw: raw, http: httpClient, watchIdleTimeout: watchIdleTimeout}, nil
}

// Close drops the client's idle connections.
func (c *Client) Close() { utilnet.CloseIdleConnectionsFor(c.http.Transport) }

func (c *Client) dynamicFor(resource Resource, namespace string) dynamic.ResourceInterface {
	return c.api.Resource(resource.GroupVersionResource).Namespace(namespace)
}

var namespaces = NewResource("", "v1", "namespaces", "Namespace")

// Identity returns the UID of kube-system, which lasts as long as the cluster does.
func (c *Client) Identity(ctx context.Context) (string, error) {
	namespace, err := c.Get(ctx, namespaces, "", metav1.NamespaceSystem)
	if err != nil {
		return "", fmt.Errorf("read the hub's identity: %w", err)
	}
	return string(namespace.GetUID()), nil
}

// Get reads one object.
func (c *Client) Get(ctx context.Context, resource Resource, namespace, name string) (*Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return c.dynamicFor(resource, namespace).Get(ctx, name, metav1.GetOptions{})
}

// Query limits a list. The zero value matches every object.
type Query struct {
	// Namespace is the only namespace to look in, if it is set.
	Namespace string
	// Labels is a label selector.
	Labels string
	// Name is the only name to match, if it is set.
	Name string
}

func (q Query) options() metav1.ListOptions {
	options := metav1.ListOptions{LabelSelector: q.Labels}
	if q.Name != "" {
		options.FieldSelector = "metadata.name=" + q.Name
	}
	return options
}

// Each calls visit for each object that a query matches, and returns the list's
// resourceVersion. It holds only one page in memory at a time.
func (c *Client) Each(ctx context.Context, resource Resource, query Query, visit func(*Object)) (string, error) {
	options := query.options()
	options.Limit = pageSize
	for {
		var page struct {
			Metadata metav1.ListMeta  `json:"metadata"`
			Items    []map[string]any `json:"items"`
		}
		if err := doRequest(ctx, withOptions(c.request("GET", resource, query.Namespace), &options), &page); err != nil {
			return "", fmt.Errorf("list %s: %w", resource.GroupResource(), err)
		}
		for _, item := range page.Items {
			// The items of a built-in kind lack these fields.
			item["apiVersion"] = resource.APIVersion()
			item["kind"] = resource.Kind
			visit(&Object{Object: item})
		}
		if page.Metadata.Continue == "" {
			return page.Metadata.ResourceVersion, nil
		}
		options.Continue = page.Metadata.Continue
	}
}

// List returns the objects that a query matches.
func (c *Client) List(ctx context.Context, resource Resource, query Query) (objects []*Object, err error) {
	_, err = c.Each(ctx, resource, query, func(object *Object) { objects = append(objects, object) })
	return objects, err
}

// Create creates an object.
func (c *Client) Create(ctx context.Context, resource Resource, object *Object) (*Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return c.dynamicFor(resource, object.GetNamespace()).Create(ctx, object,
		metav1.CreateOptions{FieldManager: FieldManager, FieldValidation: metav1.FieldValidationStrict})
}

// Patch applies a JSON merge patch. It sends the patch only once, whatever the answer.
func (c *Client) Patch(ctx context.Context, resource Resource, namespace, name string, patch map[string]any) (*Object, error) {
	return c.patch(ctx, resource, namespace, name, patch, nil)
}

// DryRun asks whether the server would accept a JSON merge patch.
func (c *Client) DryRun(ctx context.Context, resource Resource, namespace, name string, patch map[string]any) error {
	_, err := c.patch(ctx, resource, namespace, name, patch, []string{metav1.DryRunAll})
	return err
}

func (c *Client) patch(ctx context.Context, resource Resource, namespace, name string, patch map[string]any, dryRun []string) (*Object, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	options := metav1.PatchOptions{DryRun: dryRun, FieldManager: FieldManager, FieldValidation: metav1.FieldValidationStrict}
	if len(patch) == 1 && patch["metadata"] != nil {
		// Strict validation makes the server decode twice, and labels have no schema to break.
		options.FieldValidation = ""
	}
	request := c.request("PATCH", resource, namespace).Name(name).SetHeader("Content-Type", string(types.MergePatchType)).Body(body)
	request.MaxRetries(0) // a retry here would not pass the gate again
	patched := &Object{}
	err = doRequest(ctx, withOptions(request, &options), &patched.Object)
	return patched, err
}

// Delete deletes the object that has this UID. It is not an error if the object is
// already gone, or if another object now has its name.
func (c *Client) Delete(ctx context.Context, resource Resource, namespace, name, uid string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := c.dynamicFor(resource, namespace).Delete(ctx, name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(uid)})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// Rejected reports whether the server understood a request and will go on refusing it.
func Rejected(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsMethodNotSupported(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// Outdated reports whether a write failed because its object has changed or gone.
func Outdated(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

// RetryAfter is how long the server asked for before the next request; zero if it did not ask.
func RetryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return time.Duration(seconds) * time.Second
}

// Missing reports whether there is no such object, or no such kind.
func Missing(err error) bool { return apierrors.IsNotFound(err) }
