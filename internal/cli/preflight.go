package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/kube"
)

// firstAnswerLimit is how long a cluster may take over a request that costs it nothing.
const firstAnswerLimit = 10 * time.Second

// checkNeeds returns at once what would otherwise make every Application fail.
func checkNeeds(ctx context.Context, config *rest.Config) error {
	if _, err := exec.LookPath("git"); err != nil {
		return errors.New("the git program is not on the PATH; install git")
	}
	_, err := reach(ctx, config)
	return err
}

// reach returns a client for a cluster that answers.
func reach(ctx context.Context, config *rest.Config) (*kube.Client, error) {
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, firstAnswerLimit)
	defer cancel()
	_, err = client.Do(ctx, kube.Request{Path: "/version"})
	if failed := (*url.Error)(nil); errors.As(err, &failed) {
		err = failed.Err // without the address, which follows anyway
	}
	switch {
	case err == nil, apierrors.IsForbidden(err):
		return client, nil
	case apierrors.IsUnauthorized(err):
		return nil, fmt.Errorf("the cluster at %s refuses the credentials; log in again", config.Host)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, fmt.Errorf("the cluster at %s has not answered in %v", config.Host, firstAnswerLimit)
	default:
		return nil, fmt.Errorf("cannot reach the cluster at %s: %w", config.Host, err)
	}
}
