package api

// A GPGKey is a public key for checking the signatures of commits.
type GPGKey struct {
	KeyID       string `json:"keyID,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
	Owner       string `json:"owner,omitempty"`
	KeyData     string `json:"keyData,omitempty"`
}

// A GPGKeyQuery names a key by its id or its fingerprint.
type GPGKeyQuery struct {
	KeyID string `json:"keyID,omitempty"`
}

// CreateGPGKeys adds the keys that an armored block holds.
type CreateGPGKeys struct {
	Key GPGKey `json:"publickey" rest:"body"`
}

// CreatedGPGKeys lists the keys that were new, and the ids of the others.
type CreatedGPGKeys struct {
	Created List[GPGKey] `json:"created"`
	Skipped []string     `json:"skipped,omitempty"`
}
