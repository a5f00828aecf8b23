package service

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/manifest"
)

// messageLimit bounds the message of an error.
const messageLimit = 2000

var errDenied = api.Errorf(api.PermissionDenied, "permission denied")

// Explain returns an error of any operation with its code, and a message of bounded length.
func Explain(err error) *api.Error {
	if known, ok := errors.AsType[*api.Error](err); ok {
		return known
	}
	return &api.Error{Code: codeOf(err), Message: manifest.Summary(messageLimit, err)}
}

func codeOf(err error) api.Code {
	switch {
	case errors.Is(err, access.ErrUnauthenticated):
		return api.Unauthenticated
	case errors.Is(err, access.ErrBusy):
		return api.ResourceExhausted
	case errors.Is(err, context.Canceled):
		return api.Canceled
	case errors.Is(err, context.DeadlineExceeded), apierrors.IsTimeout(err):
		return api.DeadlineExceeded
	case apierrors.IsNotFound(err), errors.Is(err, source.ErrNotFound), errors.Is(err, access.ErrNotFound):
		return api.NotFound
	case apierrors.IsAlreadyExists(err):
		return api.AlreadyExists
	case apierrors.IsConflict(err), errors.Is(err, store.ErrReplaced):
		return api.Aborted
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsUnsupportedMediaType(err),
		errors.Is(err, access.ErrInvalid):
		return api.InvalidArgument
	case apierrors.IsForbidden(err), errors.Is(err, access.ErrDenied):
		return api.PermissionDenied
	case apierrors.IsServiceUnavailable(err), errors.Is(err, source.ErrUnavailable):
		return api.Unavailable
	default:
		return api.Unknown
	}
}

// coded gives err a code, unless it is nil.
func coded(code api.Code, prefix string, err error) error {
	if err == nil {
		return nil
	}
	return api.Errorf(code, "%s%s", prefix, manifest.Summary(messageLimit, err))
}

func invalid(format string, args ...any) error {
	return api.Errorf(api.InvalidArgument, format, args...)
}

func refused(format string, args ...any) error {
	return api.Errorf(api.FailedPrecondition, format, args...)
}

// differs refuses to create what exists in another form, in the words that scripts look for.
func differs(what string) error {
	return invalid("existing %s spec is different, use upsert flag to force update", what)
}
