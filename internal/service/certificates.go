package service

import (
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/cert"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/glob"
)

const (
	knownHostsKey      = "ssh_known_hosts"
	sshCert, httpsCert = "ssh", "https"
)

type certificates = api.List[api.Certificate]

// hostKey describes a line of known_hosts. It reports false for a comment, a revocation, and what it cannot read.
func hostKey(line string) (api.Certificate, bool) {
	marker, hosts, key, _, _, err := ssh.ParseKnownHosts([]byte(line))
	if err != nil || marker == "revoked" {
		return api.Certificate{}, false
	}
	return api.Certificate{
		ServerName: strings.Join(hosts, ","), CertType: sshCert, CertSubType: key.Type(),
		CertInfo: ssh.FingerprintSHA256(key),
	}, true
}

// trusted describes the certificates in a host's PEM data. It returns none if it cannot read them.
func trusted(host, pem string) (found []api.Certificate) {
	chain, _ := cert.ParseCertsPEM([]byte(pem))
	for _, one := range chain {
		found = append(found, api.Certificate{
			ServerName: host, CertType: httpsCert, CertSubType: strings.ToLower(one.PublicKeyAlgorithm.String()),
			CertInfo: one.Subject.String(),
		})
	}
	return found
}

func selectsCertificate(q api.CertificateQuery, c api.Certificate) bool {
	matches := func(wanted, value string) bool { return wanted == "*" || equalIfSet(wanted, value) }
	return (matches(q.HostNamePattern, c.ServerName) || glob.Match(q.HostNamePattern, c.ServerName)) &&
		matches(q.CertType, c.CertType) && matches(q.CertSubType, c.CertSubType)
}

// ListCertificates returns the trusted host keys and TLS certificates.
func (c *Caller) ListCertificates(_ context.Context, q api.CertificateQuery) (*certificates, error) {
	if err := c.Check(access.Certificates, access.Get, ""); err != nil {
		return nil, err
	}
	return &certificates{Items: c.certificates(q)}, nil
}

func (s *Service) certificates(q api.CertificateQuery) (all []api.Certificate) {
	configs := s.store.Installation().ConfigMaps
	for line := range strings.Lines(configs[argo.KnownHostsConfigMap].Data[knownHostsKey]) {
		if key, ok := hostKey(line); ok {
			all = append(all, key)
		}
	}
	pems := configs[argo.TLSCertsConfigMap].Data
	for _, host := range slices.Sorted(maps.Keys(pems)) {
		all = append(all, trusted(host, pems[host])...)
	}
	return slices.DeleteFunc(all, func(c api.Certificate) bool { return !selectsCertificate(q, c) })
}

// editTrust changes one of the ConfigMaps of trust.
func (s *Service) editTrust(ctx context.Context, name string, edit func(data map[string]string)) error {
	config, err := s.store.EditConfigMap(ctx, name, func(config *argo.Config) error {
		config.Labels[argo.PartOfLabel] = "argocd"
		edit(config.Data)
		return nil
	})
	if err == nil {
		s.settle(ctx, func() bool { return s.loader.Settings().ConfigMaps[name].Equal(config) })
	}
	return err
}

// withoutHostKeys returns the lines of known_hosts, less the keys for which goes is true.
func withoutHostKeys(text string, goes func(api.Certificate) bool) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if key, ok := hostKey(line); !ok || !goes(key) {
			kept.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return kept.String()
}

// CreateCertificates trusts more host keys and TLS certificates, and returns those that were new.
func (c *Caller) CreateCertificates(ctx context.Context, q api.CreateCertificates) (*certificates, error) {
	if err := c.Check(access.Certificates, access.Create, ""); err != nil {
		return nil, err
	}
	created, held := &certificates{}, c.certificates(api.CertificateQuery{})
	var lines []string
	pems := map[string]string{}
	for _, given := range q.Certificates.Items {
		var adds []api.Certificate
		line := given.ServerName + " " + given.CertSubType + " " + strings.TrimSpace(string(given.CertData))
		if key, ok := hostKey(line); given.CertType == sshCert && ok && !strings.ContainsAny(line, "\r\n") {
			adds = append(adds, key)
		} else if given.CertType == httpsCert && len(validation.IsConfigMapKey(given.ServerName)) == 0 {
			adds = trusted(given.ServerName, string(given.CertData))
		}
		if len(adds) == 0 {
			return nil,
				invalid("the entry for %q is neither a host's ssh key nor its https certificate in PEM", given.ServerName)
		}
		at := slices.IndexFunc(held, func(h api.Certificate) bool { return sameSlot(h, adds[0]) })
		stored := c.Installation().ConfigMaps[argo.TLSCertsConfigMap].Data[given.ServerName]
		switch {
		case at >= 0 &&
			(given.CertType == sshCert && held[at].CertInfo == adds[0].CertInfo || stored == string(given.CertData)):
			continue
		case at >= 0 && !q.Upsert:
			return nil, invalid("another certificate for '%s' already exists, and upsert was not specified", given.ServerName)
		case given.CertType == sshCert:
			lines = append(lines, line+"\n")
		default:
			pems[given.ServerName] = string(given.CertData)
		}
		created.Items = append(created.Items, adds...)
	}
	return created, c.changeTrust(ctx, "created", created.Items, strings.Join(lines, ""), pems)
}

// sameSlot reports whether one certificate would take the place of another.
func sameSlot(a, b api.Certificate) bool {
	return a.ServerName == b.ServerName && a.CertType == b.CertType &&
		(a.CertType == httpsCert || a.CertSubType == b.CertSubType)
}

// DeleteCertificates stops trusting the selected certificates, and returns them.
func (c *Caller) DeleteCertificates(ctx context.Context, q api.CertificateQuery) (*certificates, error) {
	if err := c.Check(access.Certificates, access.Delete, ""); err != nil {
		return nil, err
	} else if q.HostNamePattern == "" {
		return nil, invalid("give a hostNamePattern; '*' deletes the certificates of all hosts")
	}
	doomed := c.certificates(q)
	return &certificates{Items: doomed}, c.changeTrust(ctx, "deleted", doomed, "", nil)
}

// changeTrust clears the slots of some certificates, and then adds lines of known_hosts and PEM data by host.
func (c *Caller) changeTrust(
	ctx context.Context, what string, slots []api.Certificate, lines string, pems map[string]string,
) error {
	cleared := func(held api.Certificate) bool {
		return slices.ContainsFunc(slots, func(slot api.Certificate) bool { return sameSlot(slot, held) })
	}
	change := func(certType, configMap string, edit func(data map[string]string)) (err error) {
		own := slices.DeleteFunc(slices.Clone(slots), func(slot api.Certificate) bool { return slot.CertType != certType })
		if len(own) > 0 {
			err = c.editTrust(ctx, configMap, edit)
		}
		for _, slot := range own {
			err = c.audit(err, what, certType+" certificate", slot.ServerName)
		}
		return err
	}
	err := change(sshCert, argo.KnownHostsConfigMap, func(data map[string]string) {
		data[knownHostsKey] = withoutHostKeys(data[knownHostsKey], cleared) + lines
	})
	if err != nil {
		return err
	}
	return change(httpsCert, argo.TLSCertsConfigMap, func(data map[string]string) {
		maps.DeleteFunc(data,
			func(host, _ string) bool { return cleared(api.Certificate{ServerName: host, CertType: httpsCert}) })
		maps.Copy(data, pems)
	})
}
