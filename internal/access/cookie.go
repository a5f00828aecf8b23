package access

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	sessionCookie = "argocd.token"
	// A browser drops a cookie above 4,096 bytes, so a long token is split: "3:first", then argocd.token-1 and -2.
	cookieChunk = 3800
	chunkLimit  = 20
	// renewal is how long before its end a session that is in use is renewed.
	renewal = 5 * time.Minute
)

// tokenOf returns a request's token, and whether its sender had to know it.
func tokenOf(r *http.Request) (token string, bearer bool) {
	for _, value := range r.Header.Values("Authorization") {
		if scheme, token, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Bearer") &&
			strings.Count(token, ".") == 2 {
			return strings.TrimSpace(token), true
		}
	}
	first, err := r.Cookie(sessionCookie)
	if err != nil {
		return "", false
	}
	count, token, split := strings.Cut(first.Value, ":")
	if !split {
		return first.Value, false
	}
	chunks, _ := strconv.Atoi(count)
	for i := 1; i < min(chunks, chunkLimit); i++ {
		if chunk, err := r.Cookie(chunkName(i)); err == nil {
			token += chunk.Value
		}
	}
	return token, false
}

func chunkName(i int) string {
	if i == 0 {
		return sessionCookie
	}
	return sessionCookie + "-" + strconv.Itoa(i)
}

// SetCookie gives the browser a session. An empty token takes it away.
func (c *Control) SetCookie(w http.ResponseWriter, r *http.Request, token string) {
	s := c.settings.Load()
	chunks := slices.Collect(slices.Chunk([]byte(token), cookieChunk))
	for i := range chunkLimit {
		_, err := r.Cookie(chunkName(i))
		switch {
		case i == 0 && len(chunks) > 1:
			s.setCookie(w, r, sessionCookie, strconv.Itoa(len(chunks))+":"+string(chunks[0]), 0)
		case i < len(chunks):
			s.setCookie(w, r, chunkName(i), string(chunks[i]), 0)
		case i == 0 || err == nil:
			s.setCookie(w, r, chunkName(i), "", -1)
		}
	}
}

func (s *settings) setCookie(w http.ResponseWriter, r *http.Request, name, value string, maxAge int) {
	base := s.urlFor(r)
	secure := r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" ||
		base != nil && base.Scheme == "https" && base.Host == r.Host
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: "/" + strings.Trim(s.basePath(), "/"), MaxAge: maxAge,
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: secure,
	})
}

// Renew gives the browser a new session if that of a local account is about to end.
func (c *Control) Renew(w http.ResponseWriter, r *http.Request, u *User) {
	if u.Kind != Local || u.credential.capability != Login || u.Expires.IsZero() || time.Until(u.Expires) > renewal {
		return
	}
	if _, bearer := tokenOf(r); !bearer {
		if token, err := c.settings.Load().newSession(u.Subject); err == nil {
			c.SetCookie(w, r, token)
		}
	}
}
