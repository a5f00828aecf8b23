package shard

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
)

const (
	// Label marks the Leases of replicas.
	Label   = argo.OwnPrefix + "replica"
	manager = "plumb"
)

type lease struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Meta       struct {
		Name   string            `json:"name"`
		Labels map[string]string `json:"labels"`
		Notes  notes             `json:"annotations"`
	} `json:"metadata"`
	Spec leaseSpec `json:"spec"`
}

type leaseSpec struct {
	Holder  string `json:"holderIdentity"` // unique to a term; empty once the replica has left
	Seconds int    `json:"leaseDurationSeconds"`
	Renewed string `json:"renewTime"` // makes each write a change, and is never read
}

// notes are all written each time, so that none of an earlier holder's is left.
type notes struct {
	Identity string `json:"plumb.dev/identity"`
	// Yielded lists the UIDs of the Leases whose share the holder has let go of.
	Yielded string `json:"plumb.dev/yielded-to"`
	// Batch numbers Messages, which has one on each line.
	Batch    string `json:"plumb.dev/batch"`
	Messages string `json:"plumb.dev/messages"`
}

func leaseName(identity, seat string) string {
	sum := sha256.Sum256([]byte(identity + "\x00" + cmp.Or(seat, rand.Text())))
	return fmt.Sprintf("plumb-replica-%x", sum[:10])
}

// draft returns the Lease as the replica would write it now.
func (r *Replica) draft(allowance time.Duration) lease {
	l := lease{APIVersion: kube.Leases.APIVersion(), Kind: kube.Leases.Kind}
	l.Meta.Name, l.Meta.Labels = r.term.lease, map[string]string{Label: "true"}
	l.Meta.Notes = notes{Identity: r.options.Identity, Yielded: r.yielded()}
	l.Meta.Notes.Batch, l.Meta.Notes.Messages = strconv.Itoa(r.outbox.number), r.outbox.sent
	seconds := int(math.Ceil((2*r.interval() + allowance).Seconds()))
	l.Spec = leaseSpec{r.term.holder, seconds, time.Now().UTC().Format(metav1.RFC3339Micro)}
	return l
}

// take creates the Lease, or takes it from the process that had this seat before.
func (r *Replica) take(ctx context.Context, l lease) error {
	return r.patch(ctx, l.Meta.Name, types.ApplyYAMLPatchType, url.Values{"force": {"true"}}, l)
}

// renew writes the Lease, provided that holder still has it.
func (r *Replica) renew(ctx context.Context, holder string, l lease) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	return r.patch(ctx, l.Meta.Name, types.JSONPatchType, url.Values{}, []operation{
		{"test", "/spec/holderIdentity", holder},
		{"add", "/spec", l.Spec},
		{"add", "/metadata/annotations", l.Meta.Notes},
	})
}

func (r *Replica) patch(ctx context.Context, name string, kind types.PatchType, query url.Values, patch any) error {
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	query.Set("fieldManager", manager)
	_, err = r.options.Client.Call(ctx, kube.Leases, r.options.Namespace, name,
		kube.Request{Method: http.MethodPatch, ContentType: string(kind), Query: query, Body: body})
	return err
}
