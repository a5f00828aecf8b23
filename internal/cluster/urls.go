package cluster

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/manifest"
)

const linkPrefix = "link.argocd.argoproj.io/"

// externalURLs returns the web addresses that an object's link annotations name, and those that an Ingress serves.
func externalURLs(o manifest.Object) []string {
	var urls []string
	for name, value := range o.Map("metadata", "annotations") {
		if link, ok := value.(string); ok && strings.HasPrefix(name, linkPrefix) && isWebLink(link) {
			urls = append(urls, link)
		}
	}
	if o.Kind() == "Ingress" && o.Annotation("argocd.argoproj.io/ignore-default-links") != "true" {
		urls = append(urls, ingressURLs(o)...)
	}
	slices.Sort(urls)
	return slices.Compact(urls)
}

// isWebLink accepts an http or https address, which may follow a title and a bar.
func isWebLink(link string) bool {
	parsed, err := url.Parse(link[strings.IndexByte(link, '|')+1:])
	return err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

func ingressURLs(ingress manifest.Object) (urls []string) {
	var address string
	for _, balancer := range ingress.Maps("status", "loadBalancer", "ingress") {
		address = cmp.Or(address, balancer.String("hostname"), balancer.String("ip"))
	}
	for _, rule := range ingress.Maps("spec", "rules") {
		host, scheme := cmp.Or(rule.String("host"), address), "http"
		for _, tls := range ingress.Maps("spec", "tls") {
			_, parent, _ := strings.Cut(host, ".")
			hosts := tls.List("hosts")
			if len(hosts) == 0 || slices.Contains(hosts, any(host)) || slices.Contains(hosts, any("*."+parent)) {
				scheme = "https"
			}
		}
		for _, path := range rule.Maps("http", "paths") {
			if host != "" {
				urls = append(urls, scheme+"://"+host+strings.TrimSuffix(path.String("path"), "*"))
			}
		}
	}
	return urls
}
