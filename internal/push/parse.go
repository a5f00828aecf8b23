package push

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"github.com/plumbcd/plumb/internal/argo"
)

const (
	defaultLimitMiB = 50
	// usualBody is far above a usual event.
	usualBody = 256 << 10
)

// largeTurn lets one larger event into memory at a time, since anybody may send them.
var largeTurn = make(chan struct{}, 1)

// An Error is a request that was refused. Its text may be sent back.
type Error struct {
	Status int
	Reason string
}

func (e *Error) Error() string { return e.Reason }

// Status returns the HTTP status with which to answer an error of Parse.
func Status(err error) int {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Status
	}
	return http.StatusBadRequest
}

func refuse(format string, args ...any) error {
	return &Error{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

// A provider proves an event with a header that holds its secrets, or one that holds a signature of the body.
type provider struct {
	name, header string
	secrets      []string // keys of argocd-secret
	presented    func(*http.Request) []string
	signature    string
	read         func(e *Event, kind string, body []byte) error
}

// providers is in the order of detection: Gogs sends GitHub's header too, and Bitbucket Cloud that of the Server.
var providers = []provider{
	{
		name: "azuredevops", header: "X-Vss-Activityid", read: readAzure, presented: basicAuth,
		secrets: []string{"webhook.azuredevops.username", "webhook.azuredevops.password"},
	}, {
		name: "gogs", header: "X-Gogs-Event", read: readGitHub, signature: "X-Gogs-Signature",
		secrets: []string{"webhook.gogs.secret"},
	}, {
		name: "github", header: "X-GitHub-Event", read: readGitHub, signature: "X-Hub-Signature-256",
		secrets: []string{"webhook.github.secret"},
	}, {
		name: "gitlab", header: "X-Gitlab-Event", read: readGitLab, presented: header("X-Gitlab-Token"),
		secrets: []string{"webhook.gitlab.secret"},
	}, {
		name: "bitbucket", header: "X-Hook-UUID", read: readBitbucket, presented: header("X-Hook-UUID"),
		secrets: []string{"webhook.bitbucket.uuid"},
	}, {
		name: "bitbucketserver", header: "X-Event-Key", read: readBitbucketServer, signature: "X-Hub-Signature",
		secrets: []string{"webhook.bitbucketserver.secret"},
	},
}

func header(name string) func(*http.Request) []string {
	return func(r *http.Request) []string { return []string{r.Header.Get(name)} }
}

func basicAuth(r *http.Request) []string {
	username, password, _ := r.BasicAuth()
	return []string{username, password}
}

// Parse reads a request to /api/webhook, and checks it against its provider's secret if one is set.
// Pings and events of other kinds are no error.
func Parse(r *http.Request, in *argo.Installation) (Event, error) {
	if r.Method != http.MethodPost {
		return Event{}, &Error{http.StatusMethodNotAllowed, "an event must be sent with POST"}
	}
	for _, p := range providers {
		if kind := r.Header.Get(p.header); kind != "" {
			return p.parse(r, in, kind)
		}
	}
	return Event{}, refuse("unknown webhook event: no provider's header is set")
}

func (p provider) parse(r *http.Request, in *argo.Installation, kind string) (Event, error) {
	event := Event{Provider: p.name}
	if kind == "diagnostics:ping" { // Bitbucket Server does not sign it
		return event, nil
	}
	secrets, err := p.readSecrets(in)
	if err != nil {
		return Event{}, err
	}
	mismatch := refuse("the event does not match %s", strings.Join(p.secrets, " and "))
	if secrets != nil && p.presented != nil && !equal(p.presented(r), secrets) {
		return Event{}, mismatch
	}
	start, _ := io.ReadAll(io.LimitReader(r.Body, usualBody)) // an event that is cut short fails below
	if len(start) == usualBody {
		select {
		case largeTurn <- struct{}{}:
			defer func() { <-largeTurn }()
		case <-r.Context().Done():
			return Event{}, &Error{http.StatusServiceUnavailable, "another large event is being read; try again"}
		}
	}
	body, err := readBody(r, start, in)
	if err != nil {
		return Event{}, err
	}
	if secrets != nil && p.signature != "" {
		mac := hmac.New(sha256.New, []byte(secrets[0]))
		mac.Write(body)
		given, err := hex.DecodeString(strings.TrimPrefix(r.Header.Get(p.signature), "sha256="))
		if err != nil || !hmac.Equal(given, mac.Sum(nil)) {
			return Event{}, mismatch
		}
	}
	if bytes.HasPrefix(body, []byte("payload=")) { // GitHub's default content type is a form
		form, _ := url.ParseQuery(string(body))
		body = []byte(form.Get("payload"))
	}
	if err := p.read(&event, kind, body); err != nil {
		return Event{}, refuse("the body is not the JSON of a %s event", p.name)
	}
	return event, nil
}

// readSecrets returns nil if none is set.
func (p provider) readSecrets(in *argo.Installation) ([]string, error) {
	var secrets []string
	for _, key := range p.secrets {
		setting := strings.TrimSpace(in.Secrets[argo.MainSecret].Data[key])
		secret, found := in.Resolve(setting)
		if !found && strings.ContainsFunc(setting[1:], notInReference) {
			secret = setting // a secret that happens to start with a dollar sign
		}
		if secret == "" && setting != "" {
			return nil, &Error{http.StatusInternalServerError, key + " refers to a secret that is missing or empty"}
		}
		secrets = append(secrets, secret)
	}
	if strings.Join(secrets, "") == "" {
		return nil, nil
	}
	return secrets, nil
}

func notInReference(c rune) bool {
	return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("-_.:", c)
}

// equal takes the same time wherever the lists differ, and whatever the length of the secrets.
func equal(given, secrets []string) bool {
	a, b := sha256.Sum256(fmt.Appendf(nil, "%q", given)), sha256.Sum256(fmt.Appendf(nil, "%q", secrets))
	return hmac.Equal(a[:], b[:])
}

// readBody returns the whole body, of which start has been read.
func readBody(r *http.Request, start []byte, in *argo.Installation) ([]byte, error) {
	limit, err := strconv.ParseInt(strings.TrimSpace(in.Setting("webhook.maxPayloadSizeMB")), 10, 32)
	if err != nil || limit <= 0 {
		limit = defaultLimitMiB
	}
	tooLarge := refuse("the event is larger than the %d MiB of webhook.maxPayloadSizeMB", limit)
	if r.ContentLength > limit<<20 {
		return nil, tooLarge
	}
	body, err := io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(start), r.Body), limit<<20+1))
	if err != nil {
		return nil, refuse("the event did not arrive whole")
	} else if int64(len(body)) > limit<<20 {
		return nil, tooLarge
	}
	return body, nil
}
