package service

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/golang-jwt/jwt/v5"

	"github.com/plumbcd/plumb/manifest"
)

func yamlMap(t *testing.T, text string) object {
	t.Helper()
	value, err := manifest.DecodeValue("test", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	m, _ := value.(object)
	return m
}

// sender returns a service whose options have the address of a local server in place of URL.
func sender(t *testing.T, kind, options string, handler http.HandlerFunc) Sender {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	send, err := New(kind, yamlMap(t, strings.ReplaceAll(options, "$URL", server.URL)), nil)
	if err != nil {
		t.Fatal(err)
	}
	return send
}

// describe gives a request in one line, with its JSON in canonical form and its form decoded.
func describe(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	text := string(body)
	if value := jsontext.Value(body); value.Canonicalize() == nil {
		text = string(value)
	} else if strings.Contains(r.Header.Get("Content-Type"), "form") {
		text, _ = url.QueryUnescape(text)
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s [%s] %s", r.Method, r.URL, r.Header.Get("Authorization"), text))
}

func TestRequests(t *testing.T) {
	for _, tc := range []struct{ kind, options, recipient, block, want string }{
		{"webhook", "url: $URL/in", "", "", "GET /in [] hi"},
		{"webhook", "{url: $URL/, basicAuth: {username: a, password: b}}", "",
			"{method: PUT, path: '/x?y=1', body: raw}",
			"PUT /x?y=1 [Basic YTpi] raw"},
		{"webhook", "{url: $URL, headers: [{name: Authorization, value: token t}]}", "", "method: POST",
			"POST / [token t]"},
		{"slack", "{apiURL: $URL/api/, token: t, icon: ':ship:', disableUnfurl: true}", "ops",
			`attachments: '[{"a":1}]'`,
			`POST /api/chat.postMessage [Bearer t] attachments=[{"a":1}]&channel=ops&icon_emoji=:ship:&text=hi` +
				`&unfurl_links=false&unfurl_media=false`},
		{"teams", "recipientUrls: {ops: $URL}", "ops", `{title: T, facts: '[{"name":"n","value":"v"}]'}`,
			`POST / [] {"@context":"https://schema.org/extensions","@type":"MessageCard",` +
				`"sections":[{"facts":[{"name":"n","value":"v"}]}],"text":"hi","title":"T"}`},
		{"teams-workflows", "recipientUrls: {ops: $URL}", "ops", `{facts: '[{"name":"n","value":1}]',
			potentialAction: '[{"@type":"OpenUri","name":"Open","targets":[{"uri":"u"}]}]'}`,
			`POST / [] {"attachments":[{"content":{"actions":[{"title":"Open","type":"Action.OpenUrl","url":"u"}],` +
				`"body":[{"text":"hi","type":"TextBlock","wrap":true},` +
				`{"facts":[{"title":"n","value":"1"}],"type":"FactSet"}],` +
				`"type":"AdaptiveCard","version":"1.4"},"contentType":"application/vnd.microsoft.card.adaptive"}],` +
				`"type":"message"}`},
		{"pagerdutyv2", "{apiURL: $URL, serviceKeys: {ops: k}}", "ops", "{summary: s, severity: info, source: web}",
			`POST /v2/enqueue [] {"client":"Plumb","event_action":"trigger",` +
				`"payload":{"severity":"info","source":"web","summary":"s"},"routing_key":"k"}`},
		{"opsgenie", "{apiUrl: $URL, apiKeys: {ops: k}}", "ops", "{priority: P2, tags: [a], alias: ''}",
			`POST /v2/alerts [GenieKey k] {"message":"hi","priority":"P2","responders":[{"id":"ops","type":"team"}],` +
				`"source":"Plumb","tags":["a"]}`},
		{"opsgenie", "{apiUrl: $URL, apiKeys: {ops: k}}", "ops", "",
			`POST /v2/alerts [GenieKey k] {"message":"hi","responders":[{"id":"ops","type":"team"}],"source":"Plumb"}`},
		{"googlechat", "webhooks: {ops: $URL}", "ops", "", `POST / [] {"text":"hi"}`},
		{"googlechat", "webhooks: {ops: '$URL/?key=k'}", "ops", "{threadKey: a b, cardsV2: '- header: {title: T}'}",
			`POST /?key=k&messageReplyOption=REPLY_MESSAGE_FALLBACK_TO_NEW_THREAD&threadKey=a+b [] ` +
				`{"cardsV2":[{"card":{"header":{"title":"T"}},"cardId":"1"}]}`},
		{"telegram", "{apiURL: $URL, token: t}", "-100|7", "",
			`POST /bott/sendMessage [] {"chat_id":"-100","message_thread_id":7,"parse_mode":"Markdown","text":"hi"}`},
		{"mattermost", "{apiURL: $URL, token: t}", "c1", "",
			`POST /api/v4/posts [Bearer t] {"channel_id":"c1","message":"hi","props":{"attachments":[]}}`},
	} {
		var got string
		send := sender(t, tc.kind, tc.options, func(_ http.ResponseWriter, r *http.Request) { got = describe(r) })
		block := yamlMap(t, strings.ReplaceAll(tc.block, "\t", " "))
		if err := send(t.Context(), Message{tc.recipient, "hi", block}); err != nil || got != tc.want {
			t.Errorf("%s: %v\n got %s\nwant %s", tc.kind, err, got, tc.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, tc := range []struct {
		kind, options string
		code          int
		body, want    string
		temporary     bool
	}{
		{"webhook", "url: $URL/secret", 404, `{"message":"no /secret"}`, "the receiver answered 404 Not Found", false},
		{"webhook", "url: $URL/secret", 429, "", "the receiver answered 429 Too Many Requests", true},
		{"webhook", "url: '://secret'", 200, "", "the URL or the method is malformed", false},
		{"slack", "apiURL: $URL", 200, `{"ok":false,"error":"not_in_channel"}`, "the receiver answered not_in_channel",
			false},
		{"slack", "apiURL: $URL", 200, `{"ok":false,"error":"internal_error"}`, "the receiver answered internal_error",
			true},
		{"teams", "recipientUrls: {ops: $URL}", 200, "throttled", "the connector did not accept the message", true},
		{"teams", "recipientUrls: {dev: $URL}", 200, "", `the service's recipientUrls has no entry for "ops"`, false},
		{"mattermost", "apiURL: $URL", 403, `{"message":"no access"}`, "the receiver answered 403 Forbidden: no access",
			false},
	} {
		err := sender(t, tc.kind, tc.options, func(w http.ResponseWriter, _ *http.Request) {
			if tc.code == http.StatusTooManyRequests {
				w.Header().Set("Retry-After", "7")
			}
			w.WriteHeader(tc.code)
			fmt.Fprint(w, tc.body)
		})(t.Context(), Message{Recipient: "ops"})
		temporary, ok := errors.AsType[*TemporaryError](err)
		if fmt.Sprint(err) != tc.want || ok != tc.temporary || tc.code == 429 && temporary.RetryAfter != 7*time.Second {
			t.Errorf("%s: got %#v, want %s", tc.kind, err, tc.want)
		}
	}
}

func TestRetryAfterMayBeADate(t *testing.T) {
	err := sender(t, "webhook", "url: $URL", func(w http.ResponseWriter, _ *http.Request) {
		now := time.Now().UTC().Add(-time.Hour) // the receiver's clock is wrong
		w.Header().Set("Date", now.Format(http.TimeFormat))
		w.Header().Set("Retry-After", now.Add(time.Minute).Format(http.TimeFormat))
		w.WriteHeader(http.StatusServiceUnavailable)
	})(t.Context(), Message{})
	if temporary, ok := errors.AsType[*TemporaryError](err); !ok || temporary.RetryAfter != time.Minute {
		t.Errorf("got %#v, want a pause of a minute", err)
	}
}

func TestARedirectTakesNoCredentialAlong(t *testing.T) {
	var got http.Header
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got = r.Header }))
	defer elsewhere.Close()
	err := sender(t, "webhook", "{url: $URL/secret, headers: [{name: X-Key, value: secret}]}",
		http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP)(t.Context(), Message{})
	if err != nil || got == nil || strings.Contains(fmt.Sprint(got), "secret") {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestCertificatesAreChecked(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	root := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	for _, tc := range []struct {
		certs        map[string]string
		insecure, ok bool
	}{{nil, false, false}, {nil, true, true}, {map[string]string{"127.0.0.1": root}, false, true}} {
		send, _ := New("webhook", object{"url": server.URL + "/secret", "insecureSkipVerify": tc.insecure}, tc.certs)
		if err := send(t.Context(), Message{}); (err == nil) != tc.ok || strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("insecure %v, %d roots: %v", tc.insecure, len(tc.certs), err)
		}
	}
}

func TestSlackThreads(t *testing.T) {
	var got []string
	send := sender(t, "slack", "apiURL: $URL", func(w http.ResponseWriter, r *http.Request) {
		got = append(got, r.URL.Path+" "+r.FormValue("channel")+" "+r.FormValue("thread_ts")+r.FormValue("ts"))
		fmt.Fprintf(w, `{"ok": true, "channel": "C1", "ts": "%d"}`, len(got))
	})
	for _, block := range []string{"groupingKey: a", "groupingKey: b", "groupingKey: a", "",
		"{groupingKey: b, deliveryPolicy: Update}", "{groupingKey: a, deliveryPolicy: PostAndUpdate}"} {
		if err := send(t.Context(), Message{"ops", "hi", yamlMap(t, block)}); err != nil {
			t.Fatal(err)
		}
	}
	want := "/chat.postMessage ops |/chat.postMessage ops |/chat.postMessage ops 1|/chat.postMessage ops |" +
		"/chat.update C1 2|/chat.update C1 1|/chat.postMessage ops 1"
	if strings.Join(got, "|") != want {
		t.Errorf("got %q", got)
	}
}

func TestGitHub(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	keyText := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	var got []string
	options := fmt.Sprintf("{enterpriseBaseURL: $URL, appID: '1', installationID: '2', privateKey: %q}", keyText)
	send := sender(t, "github", options, func(w http.ResponseWriter, r *http.Request) {
		path := strings.TrimPrefix(r.URL.Path, "/api/v3/repos/shop/web")
		if path == "/api/v3/app/installations/2/access_tokens" {
			_, err := jwt.Parse(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "),
				func(*jwt.Token) (any, error) { return &key.PublicKey, nil }, jwt.WithIssuer("1"))
			got = append(got, fmt.Sprint("login ", err))
			fmt.Fprintf(w, `{"token": "t", "expires_at": %q}`, time.Now().Add(time.Hour).Format(time.RFC3339))
			return
		}
		switch {
		case r.Method != http.MethodGet:
			got = append(got, strings.Replace(describe(r), "/api/v3/repos/shop/web", "", 1))
			fmt.Fprint(w, `{"id": 5}`)
		case path == "/commits/abc/pulls":
			fmt.Fprint(w, `[{"number": 7}, {"number": 8}]`)
		case path == "/issues/7/comments" && r.FormValue("page") == "1":
			fmt.Fprint(w, "["+strings.Repeat(`{"id": 1}, `, 99)+`{"id": 1}]`)
		case path == "/issues/7/comments":
			fmt.Fprint(w, `[{"id": 9, "body": "old\n<!-- argocd-notifications x -->"}]`)
		default:
			fmt.Fprint(w, "[]")
		}
	})
	for _, part := range []string{
		"status: {state: success, label: cd}", "deployment: {state: success, environment: prod, autoMerge: false}",
		"pullRequestComment: {content: done, commentTag: x}", "checkRun: {name: cd, conclusion: success, status: ''}",
		`repositoryDispatch: {event_type: done, client_payload: '{"a":1}'}`,
	} {
		block := yamlMap(t, "{repoURLPath: 'git@git.example:shop/web.git', revisionPath: abc, "+part+"}")
		if err := send(t.Context(), Message{Text: "hi", Block: block}); err != nil {
			t.Fatal(err)
		}
	}
	want := `login <nil>
POST /statuses/abc [Bearer t] {"context":"cd","description":"hi","state":"success"}
POST /deployments [Bearer t] {"auto_merge":false,"environment":"prod","ref":"abc","required_contexts":[]}
POST /deployments/5/statuses [Bearer t] {"description":"hi","environment":"prod","state":"success"}
PATCH /issues/comments/9 [Bearer t] {"body":"done\n<!-- argocd-notifications x -->"}
POST /issues/8/comments [Bearer t] {"body":"done\n<!-- argocd-notifications x -->"}
POST /check-runs [Bearer t] {"conclusion":"success","external_id":"argocd-notifications","head_sha":"abc","name":"cd"}
POST /dispatches [Bearer t] {"client_payload":{"a":1},"event_type":"done"}`
	if text := strings.Join(got, "\n"); text != want {
		t.Errorf("got\n%s", text)
	}
}
