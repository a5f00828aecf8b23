package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"
)

const (
	certFile         = "tls.crt"
	keyFile          = "tls.key"
	tokensFile       = "tokens.csv"
	auditFile        = "audit.yaml"
	adminKubeconfig  = "kubeconfig"
	systemKubeconfig = "system.kubeconfig"
)

// The control plane's own requests are left out.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
  - {level: None, users: ["system:apiserver", "system:sandbox"]}
  - {level: Metadata}
`

const kubeconfig = `apiVersion: v1
kind: Config
current-context: sandbox
contexts: [{name: sandbox, context: {cluster: sandbox, user: sandbox}}]
clusters: [{name: sandbox, cluster: {server: %q, certificate-authority-data: %q}}]
users: [{name: sandbox, user: {token: %q}}]
`

// writeSettings writes the files that the programs read, and returns a client for the sandbox's own requests.
func writeSettings(dir, server string) (*client, error) {
	cert, key, err := newCertificate()
	if err != nil {
		return nil, err
	}
	admin, system, authority := rand.Text(), rand.Text(), base64.StdEncoding.EncodeToString(cert)
	for name, text := range map[string]string{
		certFile:         string(cert),
		keyFile:          string(key),
		tokensFile:       admin + ",admin,1,system:masters\n" + system + ",system:sandbox,2,system:masters\n",
		auditFile:        auditPolicy,
		adminKubeconfig:  fmt.Sprintf(kubeconfig, server, authority, admin),
		systemKubeconfig: fmt.Sprintf(kubeconfig, server, authority, system),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	return newClient(server, system, cert), nil
}

// newCertificate returns a self-signed certificate for loopback and its key, which also signs ServiceAccount tokens.
func newCertificate() (cert, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "sandbox"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"localhost"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IsCA:        true, BasicConstraintsValid: true,
	}
	if cert, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private); err != nil {
		return nil, nil, err
	}
	if key, err = x509.MarshalECPrivateKey(private); err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key}), nil
}
