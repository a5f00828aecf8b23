package access

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/argo"
)

const (
	signingKey             = "server.secretkey"
	defaultSessionDuration = 24 * time.Hour
)

// settings is all that access derives from one Installation.
type settings struct {
	in              *argo.Installation
	key             []byte
	policy          *policy
	accounts        map[string]Account
	provider        *provider // nil without OIDC
	certificate     *tls.Certificate
	urls            []*url.URL // url, then additionalUrls
	origins         *http.CrossOriginProtection
	anonymous, open bool
	sessionDuration time.Duration
	problems        []string
}

// readSettings keeps the costly parts of old whose inputs have not changed.
func readSettings(in *argo.Installation, old *settings) *settings {
	if old == nil {
		old = &settings{}
	}
	s := &settings{
		in: in, key: []byte(in.Secrets[argo.MainSecret].Data[signingKey]), policy: old.policy,
		anonymous: in.Setting("users.anonymous.enabled") == "true", sessionDuration: defaultSessionDuration,
	}
	if s.open, _ = strconv.ParseBool(in.Param("server.disable.auth")); s.open {
		s.report("server.disable.auth is set: whoever reaches the server may do anything")
	}
	if data := in.ConfigMaps[argo.RBACConfigMap].Data; s.policy == nil || !maps.Equal(data, s.policy.data) {
		s.policy = readPolicy(data)
	}
	s.problems = append(s.problems, s.policy.problems...)
	if text := in.Setting("users.session.duration"); text != "" {
		if duration, err := ParseLifetime(text); err != nil || duration < 0 {
			s.report("users.session.duration is not a duration such as 12h or 7d; sessions last 24h")
		} else {
			s.sessionDuration = duration
		}
	}
	s.readURLs()
	s.readAccounts()
	s.readProvider(old.provider)
	s.readCertificate(old.certificate)
	return s
}

func (s *settings) report(format string, args ...any) {
	s.problems = append(s.problems, fmt.Sprintf(format, args...))
}

func (s *settings) readURLs() {
	var additional []string
	if yaml.Unmarshal([]byte(s.in.Setting("additionalUrls")), &additional) != nil {
		s.report("additionalUrls is not a YAML list of URLs, and is ignored")
	}
	s.origins = http.NewCrossOriginProtection()
	for _, text := range append([]string{s.in.Setting("url")}, additional...) {
		if text, _ = s.in.Resolve(text); text == "" {
			continue
		}
		u, err := url.Parse(strings.TrimRight(text, "/"))
		if err != nil || u.Scheme != "https" && u.Scheme != "http" ||
			s.origins.AddTrustedOrigin(u.Scheme+"://"+u.Host) != nil {
			s.report("an entry of url or additionalUrls is not an http or https URL, and is ignored")
			continue
		}
		s.urls = append(s.urls, u)
	}
}

// basePath returns the path under which browsers see the server, with a slash at its end.
func (s *settings) basePath() string {
	path := cmp.Or(strings.Trim(s.in.Param("server.basehref"), "/"), strings.Trim(s.in.Param("server.rootpath"), "/"))
	return strings.TrimSuffix("/"+path, "/") + "/"
}

// ParseLifetime is time.ParseDuration that also reads whole days, as in 30d.
func ParseLifetime(text string) (time.Duration, error) {
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil &&
		strings.HasSuffix(text, "d") {
		return time.Duration(days) * 24 * time.Hour, nil
	}
	return time.ParseDuration(text)
}
