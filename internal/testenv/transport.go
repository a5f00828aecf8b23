package testenv

import "net/http"

// A Transport is a function that serves as an http.RoundTripper, to watch or disturb requests.
type Transport func(*http.Request) (*http.Response, error)

// RoundTrip calls the function.
func (f Transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
