package argocd

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/remote"
)

func sessionCommands() []command {
	credentials := []flag{
		{"password", "", "the account's password (default: ask)"},
		{"sso-port", 8085, "the local port to which the provider sends the browser back"},
		{"callback", "", "the scheme, host and port that lead to it (default: http://localhost and the port)"},
		{"sso-launch-browser", true, "open a browser"},
	}
	return []command{
		{use: "login [SERVER]", short: "Log in to a server", run: logIn,
			example: "cd.example.com --username admin\ncd.example.com --sso\n--core",
			flags: slices.Concat(credentials, []flag{
				{"username", "", "the local account (default: ask)"},
				{"sso", false, "log in through the OIDC provider"},
				{"name", "", "the name of the context (default: the server's address)"},
				{"skip-test-tls", false, "do not offer to go on without a trusted certificate"},
			})},
		{use: "relogin", short: "Renew the current login", run: logInAgain, flags: credentials},
		{use: "logout [CONTEXT]", short: "End a login", example: "cd.example.com", run: logOut},
		{use: "context,ctx [CONTEXT]", short: "List the logins, or switch to one", run: switchContext,
			example: "\nstaging\n-\nstaging --delete", flags: []flag{{"delete", false, "forget the context"}}},
	}
}

func logIn(c *call) error {
	config, err := c.config()
	if err != nil {
		return err
	}
	server := remote.Server{Address: cmp.Or(c.arg(0), c.text("server"), os.Getenv("ARGOCD_SERVER"))}
	if err := apply(c, serverFields, &server); err != nil {
		return err
	}
	var user remote.User
	switch name := cmp.Or(server.Address+strings.TrimSuffix("/"+strings.Trim(server.RootPath, "/"), "/"),
		"kubernetes"); {
	case server.Core:
		server.Address, user.Name = "kubernetes", "kubernetes"
	case server.Address == "":
		return misuse("usage: plumb login SERVER")
	default:
		if err := c.testTLS(&server); err != nil {
			return err
		}
		if user, err = c.authenticate(c.on("sso"), ""); err != nil {
			return err
		}
		user.Name = name
	}
	user.Name = cmp.Or(c.text("name"), user.Name)
	config.Put(server, user)
	return c.done(config.Write(c.configPath()), "Context '%s' updated", user.Name)
}

// testTLS connects, before any password is sent, and lets the user accept a server that cannot be verified.
func (c *call) testTLS(server *remote.Server) (err error) {
	if c.connected, err = c.dial(*server); err != nil || c.on("skip-test-tls") {
		return err
	}
	_, fault := get[api.Settings](c, "settings", nil)
	question, concession := "WARNING: server is not configured with TLS. Proceed?", &server.PlainText
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](fault); ok {
		question = fmt.Sprintf("WARNING: server certificate had error: %v. Proceed insecurely?", untrusted.Err)
		concession = &server.Insecure
	} else if !errors.Is(fault, remote.ErrNoTLS) {
		return fault
	}
	if *concession, _ = c.agrees(question); !*concession {
		return failed("%w", fault)
	}
	c.connected, err = c.dial(*server)
	return err
}

func (c *call) authenticate(sso bool, name string) (user remote.User, err error) {
	if sso {
		user, err = c.singleSignOn()
	} else {
		user.Token, err = c.passwordLogin(name, "")
	}
	if err != nil {
		return user, err
	}
	c.connected.Token = user.Token
	info, err := get[api.UserInfo](c, "session/userinfo", nil)
	return user, c.done(err, "'%s' logged in successfully",
		either(sso, info.Username, remote.ClaimsOf(user.Token).Subject))
}

func (c *call) passwordLogin(name, password string) (_ string, err error) {
	if name == "" {
		name, err = c.flagOrAsk("username", "Username: ", false)
	}
	if password == "" && err == nil {
		password, err = c.flagOrAsk("password", "Password: ", true)
	}
	var answer api.Token
	if err == nil {
		err = c.send(http.MethodPost, "session", nil, api.Login{Username: name, Password: password}, &answer)
	}
	return answer.Token, err
}

func (c *call) singleSignOn() (remote.User, error) {
	listener, err := net.Listen("tcp", "localhost:"+c.text("sso-port"))
	if err != nil {
		return remote.User{}, fmt.Errorf("%w; choose another --sso-port", err)
	}
	defer listener.Close()
	callback := cmp.Or(strings.TrimRight(c.text("callback"), "/"),
		"http://localhost:"+strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	return c.connected.SingleSignOn(c.ctx, listener, callback, func(address string) {
		c.say("To log in, open this URL in your browser: %s", address)
		// The provider chose the URL, and the system would open any kind.
		if u, err := url.Parse(address); err != nil || u.Scheme != "https" && u.Scheme != "http" ||
			!c.on("sso-launch-browser") {
			return
		}
		opener := map[string]string{"darwin": "open", "windows": "rundll32 url.dll,FileProtocolHandler"}[runtime.GOOS]
		browser := c.runProgram(cmp.Or(os.Getenv("BROWSER"), opener, "xdg-open"), address)
		browser.Stdin, browser.Stderr, browser.Cancel = nil, nil, nil // the browser outlives the command
		_ = browser.Start()                                           // if it does not start, the URL has been printed
	})
}

// stored returns a login of the configuration file, and connects to its server.
func (c *call) stored(context string) (*login, error) {
	l, err := c.login(context)
	if err != nil {
		return nil, err
	} else if l.context == "" || l.server.Core {
		return nil, errors.New("there is no login to that server")
	}
	c.connected, err = c.dial(l.server)
	return l, err
}

func logInAgain(c *call) error {
	l, err := c.stored("")
	if err != nil {
		return err
	}
	claims := remote.ClaimsOf(l.user.Token)
	name, _, _ := strings.Cut(claims.Subject, ":")
	user, err := c.authenticate(claims.Issuer != "argocd" && claims.Issuer != "", name)
	if err != nil {
		return err
	}
	l.user.Token, l.user.RefreshToken = user.Token, user.RefreshToken
	return c.done(l.config.Write(c.configPath()), "Context '%s' updated", l.context)
}

func logOut(c *call) error {
	l, err := c.stored(c.arg(0))
	if err != nil {
		return err
	}
	if c.connected.Token = l.user.Token; l.user.Token != "" {
		if err := c.send(http.MethodDelete, "session", nil, nil, nil); err != nil &&
			!remote.Is(err, api.Unauthenticated) {
			c.note("the token is forgotten here, but stays valid until it expires: %v", err)
		}
	}
	l.user.Token, l.user.RefreshToken = "", ""
	return c.done(l.config.Write(c.configPath()), "Logged out from '%s'", l.context)
}

func switchContext(c *call) error {
	config, err := c.config()
	if err != nil {
		return err
	}
	name, previous := c.arg(0), filepath.Join(filepath.Dir(c.configPath()), ".prev-ctx")
	if name == "-" {
		data, err := os.ReadFile(previous)
		if name = string(data); err != nil {
			return errors.New("there is no earlier context")
		}
	}
	switch {
	case c.on("delete") && name == "":
		return misuse("usage: plumb context CONTEXT --delete")
	case c.on("delete"):
		if err := config.Delete(name); err != nil {
			return err
		}
		return c.done(config.Write(c.configPath()), "Context '%s' deleted", name)
	case name == "":
		c.table("CURRENT,NAME,SERVER", mapped(config.Contexts, func(x remote.Context) row {
			return row{either(x.Name == config.Current, "*", " "), x.Name, x.Server}
		}))
		return nil
	case name == config.Current:
		return c.done(nil, "Already at context '%s'", name)
	}
	if _, _, err := config.Resolve(name); err != nil {
		return failed("%w", err)
	} else if err := os.WriteFile(previous, []byte(config.Current), 0o600); err != nil {
		return err
	}
	config.Current = name
	return c.done(config.Write(c.configPath()), "Switched to context '%s'", name)
}
