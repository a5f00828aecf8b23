package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
)

// gpgKeysConfigMap maps the ids of keys to their armored data. Plumb keeps it for Argo CD, and checks no signatures.
const gpgKeysConfigMap = "argocd-gpg-keys-cm"

// readGPGKeys returns each key of an armored block on its own, and never its private part.
func readGPGKeys(armored string) (keys []api.GPGKey, err error) {
	ring, err := openpgp.ReadArmoredKeyRing(strings.NewReader(armored))
	if err != nil {
		return nil, err
	}
	for _, entity := range ring {
		var data strings.Builder
		block, err := armor.Encode(&data, openpgp.PublicKeyType, nil)
		if err == nil {
			err = errors.Join(entity.Serialize(block), block.Close())
		}
		if err != nil {
			return nil, err
		}
		key := api.GPGKey{
			KeyID: entity.PrimaryKey.KeyIdString(), Fingerprint: fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint),
			KeyData: data.String() + "\n",
		}
		if identity := entity.PrimaryIdentity(); identity != nil {
			key.Owner = identity.Name
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// ListGPGKeys returns the stored keys. One that cannot be read has only its id.
func (c *Caller) ListGPGKeys(context.Context, api.GPGKeyQuery) (*api.List[api.GPGKey], error) {
	if err := c.Check(access.GPGKeys, access.Get, ""); err != nil {
		return nil, err
	}
	return &api.List[api.GPGKey]{Items: c.gpgKeys()}, nil
}

func (s *Service) gpgKeys() (all []api.GPGKey) {
	stored := s.store.Installation().ConfigMaps[gpgKeysConfigMap].Data
	for _, id := range slices.Sorted(maps.Keys(stored)) {
		var key api.GPGKey
		if keys, _ := readGPGKeys(stored[id]); len(keys) > 0 {
			key = keys[0]
		}
		key.KeyID = id
		all = append(all, key)
	}
	return all
}

// gpgKey returns a stored key, if the caller may take the action on keys.
func (c *Caller) gpgKey(action, id string) (*api.GPGKey, error) {
	if err := c.Check(access.GPGKeys, action, ""); err != nil {
		return nil, err
	}
	for _, key := range c.gpgKeys() {
		if id != "" && (strings.EqualFold(id, key.KeyID) || strings.EqualFold(id, key.Fingerprint)) {
			return &key, nil
		}
	}
	return nil, fmt.Errorf("the key %q: %w", id, access.ErrNotFound)
}

// GetGPGKey returns one key.
func (c *Caller) GetGPGKey(_ context.Context, q api.GPGKeyQuery) (*api.GPGKey, error) {
	return c.gpgKey(access.Get, q.KeyID)
}

// CreateGPGKeys stores the keys that are not there yet.
func (c *Caller) CreateGPGKeys(ctx context.Context, q api.CreateGPGKeys) (*api.CreatedGPGKeys, error) {
	if err := c.Check(access.GPGKeys, access.Create, ""); err != nil {
		return nil, err
	}
	keys, err := readGPGKeys(q.Key.KeyData)
	if err != nil || len(keys) == 0 {
		return nil, invalid("keyData holds no armored public key")
	}
	var result api.CreatedGPGKeys
	err = c.editTrust(ctx, gpgKeysConfigMap, func(data map[string]string) {
		result = api.CreatedGPGKeys{}
		for _, key := range keys {
			if data[key.KeyID] != "" {
				result.Skipped = append(result.Skipped, key.KeyID)
			} else {
				data[key.KeyID], result.Created.Items = key.KeyData, append(result.Created.Items, key)
			}
		}
	})
	for _, key := range result.Created.Items {
		err = c.audit(err, "created", "GPG key", key.KeyID)
	}
	return &result, err
}

// DeleteGPGKey removes one key.
func (c *Caller) DeleteGPGKey(ctx context.Context, q api.GPGKeyQuery) (api.Empty, error) {
	key, err := c.gpgKey(access.Delete, q.KeyID)
	if err != nil {
		return api.Empty{}, err
	}
	err = c.editTrust(ctx, gpgKeysConfigMap, func(data map[string]string) { delete(data, key.KeyID) })
	return api.Empty{}, c.audit(err, "deleted", "GPG key", key.KeyID)
}
