package takeover

import (
	"io"
	"net/http"
	"slices"
	"strings"
)

const refusal = `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Forbidden","code":403,` +
	`"message":"this Plumb only looks on, and changes nothing"}`

// ReadOnly wraps the transport to a cluster, so that nothing but reads and dry runs leaves the process. Any other
// request gets the answer that an account without the right would get.
func ReadOnly(next http.RoundTripper) http.RoundTripper { return readOnly{next} }

type readOnly struct{ next http.RoundTripper }

func (r readOnly) WrappedRoundTripper() http.RoundTripper { return r.next }

func (r readOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if harmless(request) {
		return r.next.RoundTrip(request)
	}
	if request.Body != nil {
		request.Body.Close()
	}
	return &http.Response{
		StatusCode: http.StatusForbidden, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(strings.NewReader(refusal)), ContentLength: int64(len(refusal)), Request: request,
	}, nil
}

func harmless(request *http.Request) bool {
	switch request.Method {
	case http.MethodGet:
		return request.Header.Get("Upgrade") == "" // exec, attach and port-forward begin as a GET
	case http.MethodPost, http.MethodPut, http.MethodPatch:
		return slices.Equal(request.URL.Query()["dryRun"], []string{"All"})
	default:
		return false // the server ignores the query of a DELETE that has a body
	}
}
