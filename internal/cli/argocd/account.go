package argocd

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/remote"
)

func accountCommand() command {
	account := flag{"account,a", "", "the account (default: your own)"}
	return command{use: "account", short: "Manage local accounts and their tokens", sub: []command{
		{use: "list", short: "List the accounts", flags: []flag{output("wide", "name", "json", "yaml")},
			run: func(c *call) error { return accountListing.fetch(c, "account", nil) }},
		{use: "get", short: "Show an account and its tokens", example: "--account ci", run: getAccount,
			flags: []flag{account, output("wide", "name", "json", "yaml")}},
		{use: "get-user-info,whoami", short: "Show who you are", run: whoAmI,
			flags: []flag{output("", "json", "yaml")}},
		{use: "can-i ACTION RESOURCE SUBRESOURCE", short: "Say whether you may do something", run: canI,
			example: "sync applications 'default/*'\ncreate clusters '*'"},
		{use: "update-password", short: "Change a password", example: "\n--account alice", run: updatePassword,
			flags: []flag{
				{"account", "", account.help}, {"current-password", "", "your own password (default: ask)"},
				{"new-password", "", "the new password (default: ask)"},
			}},
		{use: "generate-token", short: "Make an API token", example: "--account ci --expires-in 90d",
			run:   generateToken,
			flags: []flag{account, expiresIn, {"id", "", "the token's id (default: a new UUID)"}}},
		{use: "delete-token ID", short: "Withdraw an API token", example: "--account ci deploys",
			flags: []flag{account},
			run: func(c *call) error {
				name, err := c.account()
				if err != nil {
					return err
				}
				return c.deleting("'"+c.args[0]+"'", false, func() error {
					return c.send(http.MethodDelete, remote.Path("account", name, "token", c.args[0]), nil, nil, nil)
				})
			}},
		{use: "bcrypt", short: "Print the hash of a password, as argocd-secret holds it",
			flags: []flag{{"password", "", "the password (default: ask)"}}, run: func(c *call) error {
				password, err := c.flagOrAsk("password", "Password: ", true)
				hash, tooLong := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
				return c.done(cmp.Or(err, tooLong), "%s", hash)
			}},
		{use: "session-token", short: "Print the token of the current login", run: sessionToken,
			flags: []flag{output("", "json")}},
	}}
}

var expiresIn = flag{"expires-in,e", "0s", "the token's lifetime, such as 12h or 30d; 0s has no end"}

func (c *call) lifetime() (seconds int64, err error) {
	lifetime, err := access.ParseLifetime(c.text("expires-in"))
	if c.text("expires-in") != "" && (err != nil || lifetime != 0 && lifetime < time.Second) {
		return 0, misuse("--expires-in is not a duration such as 12h or 30d")
	}
	return int64(lifetime / time.Second), nil
}

var accountListing = listing[api.Account]{
	"NAME,ENABLED,CAPABILITIES",
	func(a api.Account) row { return row{a.Name, a.Enabled, strings.Join(a.Capabilities, ", ")} },
	func(a api.Account) string { return a.Name },
}

func (c *call) account() (string, error) {
	if name := c.text("account"); name != "" {
		return name, nil
	}
	info, err := get[api.UserInfo](c, "session/userinfo", nil)
	if err == nil && info.Issuer != "argocd" {
		err = errors.New("you are not logged in with a local account: give --account")
	}
	return info.Username, err
}

func getAccount(c *call) error {
	name, err := c.account()
	if err != nil {
		return err
	}
	a, err := get[api.Account](c, remote.Path("account", name), nil)
	if err != nil || c.text("output") == "name" {
		return c.done(err, "%s", a.Name)
	}
	return c.show(a, func() {
		c.facts(20, "Name:", a.Name, "Enabled:", a.Enabled, "Capabilities:", strings.Join(a.Capabilities, ", "))
		c.say("\nTokens:")
		c.table(either(len(a.Tokens) == 0, "NONE", "ID,ISSUED AT,EXPIRING AT"),
			mapped(a.Tokens, func(t api.AccountToken) row {
				expired := t.ExpiresAt != 0 && t.ExpiresAt < time.Now().Unix()
				return row{t.ID, unixTime(t.IssuedAt, ""),
					unixTime(t.ExpiresAt, "never") + either(expired, " (expired)", "")}
			}))
	})
}

func whoAmI(c *call) error {
	info, err := get[api.UserInfo](c, "session/userinfo", nil)
	if err != nil {
		return err
	}
	return c.show(info, func() {
		if c.say("Logged In: %v", info.LoggedIn); info.LoggedIn {
			c.say("Username: %s\nIssuer: %s\nGroups: %s", info.Username, info.Issuer, strings.Join(info.Groups, ","))
		}
	})
}

func canI(c *call) error {
	answer, err := get[api.Answer](c, remote.Path("account", "can-i", c.args[1], c.args[0], c.args[2]), nil)
	return c.done(err, "%s", answer.Value)
}

func updatePassword(c *call) error {
	info, err := get[api.UserInfo](c, "session/userinfo", nil)
	request := api.UpdatePassword{Name: c.text("account")}
	if err == nil && info.Issuer == "argocd" {
		request.CurrentPassword, err = c.flagOrAsk("current-password", "Your own password ("+info.Username+"): ", true)
	}
	if err == nil {
		request.NewPassword, err = c.flagOrAsk("new-password", "New password: ", true)
	}
	if err == nil && c.text("new-password") == "" {
		if again, _ := c.ask("New password again: ", true); again != request.NewPassword {
			err = errors.New("the passwords do not match")
		}
	}
	if err == nil {
		err = c.done(c.send(http.MethodPut, "account/password", nil, request, nil), "Password updated")
	}
	if err != nil || info.Issuer != "argocd" || request.Name != "" && request.Name != info.Username {
		return err
	}
	// The change has ended this login too.
	l, err := c.login("")
	if err != nil || l.user.Token != c.connected.Token {
		return err
	}
	if l.user.Token, err = c.passwordLogin(info.Username, request.NewPassword); err != nil {
		return err
	}
	return c.done(l.config.Write(c.configPath()), "Context '%s' updated", l.context)
}

func generateToken(c *call) (err error) {
	request := api.AccountTokenRequest{ID: c.text("id")}
	if request.ExpiresIn, err = c.lifetime(); err != nil {
		return err
	} else if request.Name, err = c.account(); err != nil {
		return err
	}
	var answer api.Token
	err = c.send(http.MethodPost, remote.Path("account", request.Name, "token"), nil, request, &answer)
	return c.done(err, "%s", answer.Token)
}

func sessionToken(c *call) error {
	info, err := get[api.UserInfo](c, "session/userinfo", nil)
	if err != nil {
		return err
	} else if !info.LoggedIn || c.connected.Token == "" {
		return errors.New("you are not logged in; run plumb login")
	}
	token, claims := c.connected.Token, remote.ClaimsOf(c.connected.Token)
	facts := map[string]string{
		"token": token, "type": either(info.Issuer == "argocd", "local", "sso"), "issuer": info.Issuer,
		"username": info.Username,
	}
	if claims.ExpiresAt != nil {
		facts["expires_at"] = unixTime(claims.ExpiresAt.Unix(), "")
	}
	return c.show(facts, func() { c.say("%s", token) })
}
