// Package api holds the requests and answers of Plumb's API, with the JSON of Argo CD's REST interface. The service,
// the server and the command line share them.
//
// A request's fields come from the path and the query under their JSON names. Its body is the field that is tagged
// rest:"body", or else the whole request.
package api

import (
	"fmt"
	"net/http"
)

// A Code is the kind of an error, numbered as in gRPC.
type Code int

// The codes that Plumb gives.
const (
	Canceled           Code = 1
	Unknown            Code = 2
	InvalidArgument    Code = 3
	DeadlineExceeded   Code = 4
	NotFound           Code = 5
	AlreadyExists      Code = 6
	PermissionDenied   Code = 7
	ResourceExhausted  Code = 8
	FailedPrecondition Code = 9
	Aborted            Code = 10
	Unimplemented      Code = 12
	Unavailable        Code = 14
	Unauthenticated    Code = 16
)

// HTTPStatus returns the status under which REST reports the code.
func (c Code) HTTPStatus() int {
	switch c {
	case Canceled:
		return http.StatusRequestTimeout
	case InvalidArgument, FailedPrecondition:
		return http.StatusBadRequest
	case DeadlineExceeded:
		return http.StatusGatewayTimeout
	case NotFound:
		return http.StatusNotFound
	case AlreadyExists, Aborted:
		return http.StatusConflict
	case PermissionDenied:
		return http.StatusForbidden
	case ResourceExhausted:
		return http.StatusTooManyRequests
	case Unimplemented:
		return http.StatusNotImplemented
	case Unavailable:
		return http.StatusServiceUnavailable
	case Unauthenticated:
		return http.StatusUnauthorized
	default:
		return http.StatusInternalServerError
	}
}

// An Error is a refusal or a failure. Its message is fit to show to the caller.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// A Streamed value is one line, or one event, of a stream.
type Streamed[T any] struct {
	Result *T           `json:"result,omitzero"`
	Error  *StreamError `json:"error,omitzero"`
}

// A StreamError ends a stream.
type StreamError struct {
	Code       Code   `json:"grpc_code"`
	HTTPCode   int    `json:"http_code"`
	Message    string `json:"message"`
	HTTPStatus string `json:"http_status"`
}

// Empty is a request or an answer that says nothing.
type Empty struct{}

// A List is an answer that holds only items.
type List[T any] struct {
	Meta  ListMeta `json:"metadata"`
	Items []T      `json:"items"`
}

// ListMeta says from where a watch can go on.
type ListMeta struct {
	ResourceVersion string `json:"resourceVersion,omitempty"`
}

// Named is a request about one project or account.
type Named struct {
	Name string `json:"name"`
}
