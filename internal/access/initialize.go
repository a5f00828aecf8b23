package access

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"time"

	"golang.org/x/crypto/bcrypt"
	"k8s.io/client-go/util/keyutil"

	"github.com/plumbcd/plumb/internal/argo"
)

const (
	initialPasswordSecret = "argocd-initial-admin-secret"
	tlsSecret             = "argocd-server-tls"
	certificateKey        = "tls.crt"
	privateKeyKey         = "tls.key"
	certificateLifetime   = 825 * 24 * time.Hour // the longest that Apple's systems accept
)

// Initialize stores what a new installation lacks: the key that signs tokens, admin's first password and, for a
// server that speaks TLS, a self-signed certificate. Replicas may call it at the same time. Until ctx ends, it does
// so again whenever argocd-secret is emptied, as an upgrade of a chart may do.
func (c *Control) Initialize(ctx context.Context, withTLS bool) error {
	changed, err := c.Changed(), c.fillSecret(ctx, withTLS)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-changed:
			}
			changed = c.Changed()
			// A Secret that has been deleted is left to whoever is about to make it anew.
			if secret, exists := c.settings.Load().in.Secrets[argo.MainSecret]; exists &&
				secret.Data[signingKey] == "" {
				if err := c.fillSecret(ctx, withTLS); err != nil && ctx.Err() == nil {
					slog.Error("cannot store the server's keys", "error", err)
				}
			}
		}
	}()
	return err
}

func (c *Control) fillSecret(ctx context.Context, withTLS bool) error {
	var password string
	err := c.editSecret(ctx, argo.MainSecret, func(data map[string]string) error {
		s := c.settings.Load()
		if data[signingKey] == "" {
			data[signingKey] = rand.Text() + rand.Text()
		}
		if withTLS && data[certificateKey] == "" && s.in.Secrets[tlsSecret].Data[certificateKey] == "" {
			certificate, key, err := selfSigned(c.store.Namespace)
			if err != nil {
				return err
			}
			data[certificateKey], data[privateKeyKey] = string(certificate), string(key)
		}
		if password = ""; data[secretKey(Admin, "password")] != "" || !s.accounts[Admin].Enabled {
			return nil
		}
		password = rand.Text()
		hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
		setPassword(data, Admin, hash)
		return err
	})
	if err != nil || password == "" {
		return err
	}
	// Only the replica whose hash was stored gets here.
	slog.Info("made a password for admin", "secret", initialPasswordSecret)
	return c.editSecret(context.WithoutCancel(ctx), initialPasswordSecret, func(data map[string]string) error {
		data["password"] = password
		return nil
	})
}

func selfSigned(namespace string) (certificatePEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Plumb"}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(certificateLifetime - time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
	for _, service := range []string{"argocd-server", "plumb"} {
		host := service + "." + namespace
		template.DNSNames = append(template.DNSNames, service, host, host+".svc", host+".svc.cluster.local")
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), keyPEM, err
}

// readCertificate keeps the old certificate while the stored one cannot be used.
func (s *settings) readCertificate(old *tls.Certificate) {
	for _, key := range []string{"server.tls.maxversion", "server.tls.ciphers"} {
		if s.in.Param(key) != "" {
			s.report("%s is not honoured: the server speaks TLS 1.2 and 1.3, with Go's secure ciphers", key)
		}
	}
	s.certificate = old
	for _, name := range []string{tlsSecret, argo.MainSecret} {
		data := s.in.Secrets[name].Data
		if data[certificateKey] == "" {
			continue
		}
		if pair, err := tls.X509KeyPair([]byte(data[certificateKey]), []byte(data[privateKeyKey])); err != nil {
			s.report("tls.crt and tls.key in the Secret %s are not a certificate and its key, and are ignored", name)
		} else {
			s.certificate = &pair
		}
		return
	}
}

// TLSConfig returns the server's configuration, whose certificate follows the Secrets. Call Initialize first.
func (c *Control) TLSConfig() *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.settings.Load().in.Param("server.tls.minversion") == "1.3" {
		config.MinVersion = tls.VersionTLS13
	}
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if certificate := c.settings.Load().certificate; certificate != nil {
			return certificate, nil
		}
		return nil, errors.New("neither argocd-server-tls nor argocd-secret holds a usable certificate")
	}
	return config
}
