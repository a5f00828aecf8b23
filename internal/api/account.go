package api

import "github.com/go-json-experiment/json/jsontext"

// Login is a local account's name and password.
type Login struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

// A Token proves who its bearer is.
type Token struct {
	Token string `json:"token,omitempty"`
}

// UserInfo says who the caller is.
type UserInfo struct {
	LoggedIn bool     `json:"loggedIn,omitzero"`
	Username string   `json:"username,omitempty"`
	Issuer   string   `json:"iss,omitempty"`
	Groups   []string `json:"groups,omitempty"`
}

// An Account is a local user.
type Account struct {
	Name         string         `json:"name"`
	Enabled      bool           `json:"enabled,omitzero"`
	Capabilities []string       `json:"capabilities,omitempty"`
	Tokens       []AccountToken `json:"tokens,omitempty"`
}

// An AccountToken records an API key. Its times are Unix seconds.
type AccountToken struct {
	ID        string `json:"id"`
	IssuedAt  int64  `json:"issuedAt"`
	ExpiresAt int64  `json:"expiresAt,omitzero"`
}

// AccountTokenRequest creates or revokes an API key. A new one lasts ExpiresIn seconds, or for ever.
type AccountTokenRequest struct {
	Name      string `json:"name"`
	ID        string `json:"id,omitempty"`
	ExpiresIn int64  `json:"expiresIn,omitzero"`
}

// UpdatePassword sets the password of an account, by default the caller's. CurrentPassword is always the caller's.
type UpdatePassword struct {
	Name            string `json:"name,omitempty"`
	CurrentPassword string `json:"currentPassword"`
	NewPassword     string `json:"newPassword"`
}

// CanI asks whether the access rules let the caller do something.
type CanI struct {
	Resource    string `json:"resource"`
	Action      string `json:"action"`
	Subresource string `json:"subresource"`
}

// An Answer is "yes" or "no".
type Answer struct {
	Value string `json:"value"`
}

// Version describes the server. Version is the release of Argo CD whose API it serves, with Plumb's after a "+".
type Version struct {
	Version      string `json:"Version"`
	PlumbVersion string `json:"PlumbVersion"`
	GoVersion    string `json:"GoVersion,omitempty"`
	Compiler     string `json:"Compiler,omitempty"`
	Platform     string `json:"Platform,omitempty"`
}

// Settings are what a client needs to know of an installation. Before a login it gets only what a login needs.
type Settings struct {
	URL                       string      `json:"url,omitempty"`
	AdditionalURLs            []string    `json:"additionalUrls,omitempty"`
	OIDC                      *OIDCConfig `json:"oidcConfig,omitzero"`
	UserLoginsDisabled        bool        `json:"userLoginsDisabled,omitzero"`
	StatusBadgeEnabled        bool        `json:"statusBadgeEnabled,omitzero"`
	AppLabelKey               string      `json:"appLabelKey,omitempty"`
	TrackingMethod            string      `json:"trackingMethod,omitempty"`
	InstallationID            string      `json:"installationID,omitempty"`
	ControllerNamespace       string      `json:"controllerNamespace,omitempty"`
	AppsInAnyNamespaceEnabled bool        `json:"appsInAnyNamespaceEnabled,omitzero"`
	ImpersonationEnabled      bool        `json:"impersonationEnabled,omitzero"`
	SyncWithReplaceAllowed    bool        `json:"syncWithReplaceAllowed,omitzero"`
	PasswordPattern           string      `json:"passwordPattern,omitempty"`
	BannerContent             string      `json:"uiBannerContent,omitempty"`
	BannerURL                 string      `json:"uiBannerURL,omitempty"`
}

// OIDCConfig is the public part of the settings for single sign-on.
type OIDCConfig struct {
	Name        string   `json:"name,omitempty"`
	Issuer      string   `json:"issuer,omitempty"`
	ClientID    string   `json:"clientID,omitempty"`
	CLIClientID string   `json:"cliClientID,omitempty"`
	Scopes      []string `json:"scopes,omitempty"`
	PKCE        bool     `json:"enablePKCEAuthentication,omitzero"`
	// Claims are those that the ID token must hold.
	Claims map[string]jsontext.Value `json:"idTokenClaims,omitempty"`
}
