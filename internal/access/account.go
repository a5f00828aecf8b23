package access

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"
	"golang.org/x/crypto/bcrypt"

	"github.com/plumbcd/plumb/internal/argo"
)

const (
	// Admin is the built-in account.
	Admin = "admin"
	// Login is the capability to log in with a password.
	Login = "login"
	// APIKey is the capability to have API tokens.
	APIKey = "apiKey"

	defaultPasswordPattern = `^.{8,32}$`
	// freshLogin is how recent an SSO login must be to change a password.
	freshLogin = 5 * time.Minute
	// tokensLimit keeps the records of one account or role well within one object.
	tokensLimit = 1000
	idLimit     = 256
)

// A Token records a token that has been issued. Its times are Unix seconds.
type Token = argo.ProjectToken

// An Account is a local user.
type Account struct {
	Name         string
	Enabled      bool
	Capabilities []string
	Tokens       []Token

	hash    string
	changed time.Time // of the password
}

// secretKey returns where argocd-secret holds an account's password, passwordMtime or tokens.
func secretKey(account, field string) string {
	if account == Admin {
		return Admin + "." + field
	}
	return "accounts." + account + "." + field
}

func (s *settings) readAccounts() {
	s.accounts = map[string]Account{Admin: s.readAccount(Admin)}
	for key := range s.in.ConfigMaps[argo.SettingsConfigMap].Data {
		if parts := strings.Split(key, "."); len(parts) == 2 && parts[0] == "accounts" && parts[1] != Admin {
			s.accounts[parts[1]] = s.readAccount(parts[1])
		}
	}
}

func (s *settings) readAccount(name string) Account {
	secret := s.in.Secrets[argo.MainSecret].Data
	a := Account{Name: name, Enabled: true, hash: strings.TrimSpace(secret[secretKey(name, "password")])}
	disable := func(key, wanted string) {
		a.Enabled = false
		s.report("%s is not %s, so the account is disabled", key, wanted)
	}
	capabilities, switches := s.in.Setting("accounts."+name), []string{"accounts." + name + ".enabled"}
	if name == Admin {
		capabilities, switches = Login+","+capabilities, append(switches, "admin.enabled")
	}
	for capability := range strings.SplitSeq(capabilities, ",") {
		if capability = strings.TrimSpace(capability); capability != Login && capability != APIKey && capability != "" {
			s.report("accounts.%s: %q is neither login nor apiKey, and is ignored", name, capability)
		} else if capability != "" && !slices.Contains(a.Capabilities, capability) {
			a.Capabilities = append(a.Capabilities, capability)
		}
	}
	for _, key := range switches {
		if enabled, err := strconv.ParseBool(cmp.Or(strings.TrimSpace(s.in.Setting(key)), "true")); err != nil {
			disable(key, "true or false")
		} else if !enabled {
			a.Enabled = false
		}
	}
	var err error
	if key := secretKey(name, "passwordMtime"); secret[key] != "" {
		// Charts write any text here for admin, and Argo CD lets it pass.
		if a.changed, err = time.Parse(time.RFC3339, strings.TrimSpace(secret[key])); err != nil && name != Admin {
			disable(key, "a time such as 2026-01-31T12:00:00Z")
		} else if err != nil {
			s.report("%s is not a time such as 2026-01-31T12:00:00Z, and is ignored", key)
		}
	}
	if a.Tokens, err = readTokens(secret, name); err != nil {
		s.report("%v, so none of them is accepted", err)
	}
	return a
}

func readTokens(secret map[string]string, name string) ([]Token, error) {
	var tokens []Token
	if key := secretKey(name, "tokens"); json.Unmarshal([]byte(cmp.Or(secret[key], "[]")), &tokens) != nil {
		return nil, refuse(ErrInvalid, "%s in %s is not a JSON list of tokens", key, argo.MainSecret)
	}
	return tokens, nil
}

func (a Account) admits(held *credential) error {
	switch {
	case !a.Enabled:
		return invalidSession("the account is disabled")
	case !slices.Contains(a.Capabilities, held.capability):
		return invalidSession("the account lacks the capability " + held.capability)
	case held.id == "", held.capability == APIKey && !slices.ContainsFunc(a.Tokens, held.isRecordedBy):
		return errWithdrawn
	case held.issuedAt.Before(a.changed):
		return invalidSession("account password has changed since token issued")
	}
	return nil
}

// mayUse lets a local user act on their own account, and others as the policy says.
func (c *Control) mayUse(actor *User, action, name string) error {
	if actor.Kind == Local && actor.Subject == name {
		return nil
	}
	return c.Permissions(actor).Check(Accounts, action, name)
}

// Accounts returns the accounts that actor may see, by name.
func (c *Control) Accounts(actor *User) []Account {
	accounts := slices.SortedFunc(maps.Values(c.settings.Load().accounts), func(a, b Account) int {
		return cmp.Compare(a.Name, b.Name)
	})
	return slices.DeleteFunc(accounts, func(a Account) bool { return c.mayUse(actor, Get, a.Name) != nil })
}

// Account returns one account, if actor may see it.
func (c *Control) Account(actor *User, name string) (Account, error) {
	return c.account(actor, Get, name)
}

func (c *Control) account(actor *User, action, name string) (Account, error) {
	if err := c.mayUse(actor, action, name); err != nil {
		return Account{}, err
	}
	account, ok := c.settings.Load().accounts[name]
	if !ok {
		return account, refuse(ErrNotFound, "account '%s' does not exist", name)
	}
	return account, nil
}

// UpdatePassword sets the password of an account, or without a name that of actor, and so ends its sessions and API
// tokens. current is actor's own password.
func (c *Control) UpdatePassword(ctx context.Context, actor *User, name, current, password string) error {
	if name == "" && actor.Kind != Local {
		return refuse(ErrInvalid, "only a local account has a password; name the account")
	}
	name = cmp.Or(name, actor.Subject)
	if _, err := c.account(actor, Update, name); err != nil {
		return err
	}
	switch actor.Kind {
	case Trusted:
	case Local:
		if ok, err := c.passwordMatches(ctx, actor.Subject, current); err != nil {
			return err
		} else if !ok {
			return refuse(ErrInvalid, "current password does not match")
		}
	case SSO:
		if time.Since(actor.credential.issuedAt) > freshLogin {
			return refuse(ErrDenied, "your login is more than five minutes old; log in again to change a password")
		}
	default:
		return refuse(ErrDenied, "permission denied: log in to change a password")
	}
	pattern := cmp.Or(c.settings.Load().in.Setting("passwordPattern"), defaultPasswordPattern)
	if matched, err := regexp.MatchString(pattern, password); err != nil || !matched || password == "" {
		return refuse(ErrInvalid, "new password does not match the following expression: %s", pattern)
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	if err != nil {
		return refuse(ErrInvalid, "a password is at most 72 bytes long")
	}
	return c.editSecret(ctx, argo.MainSecret, func(data map[string]string) error {
		setPassword(data, name, hash)
		return nil
	})
}

func setPassword(secret map[string]string, name string, hash []byte) {
	secret[secretKey(name, "password")] = string(hash)
	secret[secretKey(name, "passwordMtime")] = argo.Now().Format(time.RFC3339)
}

// CreateToken returns a new API token of an account. Without an id it makes one; a lifetime of zero has no end.
func (c *Control) CreateToken(
	ctx context.Context, actor *User, name, id string, lifetime time.Duration,
) (string, error) {
	account, err := c.account(actor, Update, name)
	if err != nil {
		return "", err
	} else if !slices.Contains(account.Capabilities, APIKey) {
		return "", refuse(ErrInvalid, "account '%s' does not have %s capability", name, APIKey)
	}
	token, add, err := c.newToken(name+":"+APIKey, id, lifetime)
	if err == nil {
		err = c.editTokens(ctx, name, add)
	}
	if err != nil {
		return "", err
	}
	return token, nil
}

// DeleteToken withdraws an API token.
func (c *Control) DeleteToken(ctx context.Context, actor *User, name, id string) error {
	if _, err := c.account(actor, Update, name); err != nil {
		return err
	}
	return c.editTokens(ctx, name, removeToken(id, 0))
}

func (c *Control) editTokens(ctx context.Context, name string, edit tokenEdit) error {
	return c.editSecret(ctx, argo.MainSecret, func(data map[string]string) error {
		tokens, err := readTokens(data, name)
		if err != nil {
			return err
		}
		if tokens, err = edit(tokens); err != nil {
			return err
		}
		key := secretKey(name, "tokens")
		encoded, err := argo.KeepUnknown([]byte(data[key]), &tokens)
		data[key] = string(encoded)
		return err
	})
}

type tokenEdit func([]Token) ([]Token, error)

// newToken returns a token, and the edit that makes it valid.
func (c *Control) newToken(subject, id string, lifetime time.Duration) (string, tokenEdit, error) {
	if lifetime < 0 || len(id) > idLimit {
		return "", nil, refuse(ErrInvalid, "a token's lifetime cannot be negative, nor its id above %d bytes", idLimit)
	}
	token, record, err := c.settings.Load().issue(subject, cmp.Or(id, uuid.NewString()), lifetime)
	return token, func(tokens []Token) ([]Token, error) {
		if len(tokens) >= tokensLimit {
			tokens = slices.DeleteFunc(tokens,
				func(t Token) bool { return t.ExpiresAt != 0 && t.ExpiresAt < record.IssuedAt })
		}
		switch {
		case slices.ContainsFunc(tokens, func(t Token) bool { return t.ID == record.ID }):
			return nil, refuse(ErrInvalid, "there is already a token with the id '%s'", record.ID)
		case len(tokens) >= tokensLimit:
			return nil, refuse(ErrInvalid, "there are already %d tokens; delete some", len(tokens))
		}
		return append(tokens, record), nil
	}, err
}

// removeToken finds a token by its id, or without one by when it was issued.
func removeToken(id string, issuedAt int64) tokenEdit {
	return func(tokens []Token) ([]Token, error) {
		i := slices.IndexFunc(tokens, func(t Token) bool {
			return id != "" && t.ID == id || id == "" &&
				t.IssuedAt == issuedAt
		})
		if i < 0 {
			return nil, refuse(ErrNotFound, "token '%s' does not exist", cmp.Or(id, strconv.FormatInt(issuedAt, 10)))
		}
		return slices.Delete(tokens, i, i+1), nil
	}
}
