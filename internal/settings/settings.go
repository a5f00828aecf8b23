// Package settings turns an installation's ConfigMaps and Secrets into what a reconciliation needs.
package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/customization"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/internal/render"
)

// Settings are those of one Installation. They never change.
type Settings struct {
	*argo.Installation
	Filter
	Tracking argo.Tracking
	Clusters *destination.Registry
	Custom   *customization.Set
	Render   render.Settings

	// Poll is how often sources are looked at, each up to Jitter later. Zero turns polling off.
	Poll, Jitter time.Duration
	// SyncTimeout ends an operation that takes longer. Zero is no limit.
	SyncTimeout time.Duration
	// PersistHealth stores each object's health in the status.
	PersistHealth bool
	// Notifies is set where notifications have triggers.
	Notifies bool

	// Fault is set where a setting that says what Plumb may touch cannot be read. Nothing is synced until it can.
	Fault error
	// Warnings name the other settings that are wrong or not honoured.
	Warnings       []string
	customWarnings []string
}

// A Parser reads Installations.
type Parser struct {
	Local   *rest.Config // reaches the cluster that Plumb runs in
	Scripts fs.FS        // health and action scripts; may be nil
}

// Parse reads an Installation. What is unchanged since previous, which may be nil, keeps its identity and its caches.
func (p Parser) Parse(in *argo.Installation, previous *Settings) *Settings {
	s := &Settings{Installation: in, Clusters: destination.Parse(in, p.Local)}
	if previous != nil && previous.Custom.Same(in) {
		s.Custom, s.customWarnings = previous.Custom, previous.customWarnings
	} else {
		s.Custom, s.customWarnings = customization.Parse(in, p.Scripts)
	}
	s.Render, s.Warnings = render.SettingsFrom(in)
	s.Warnings = slices.Concat(s.Warnings, s.customWarnings, unhonoured(in))

	var trackingErr, filterErr error
	s.Tracking, trackingErr = argo.TrackingOf(in)
	s.Filter, filterErr = parseFilter(in)
	s.Fault = errors.Join(trackingErr, filterErr)

	s.Poll = s.duration(in.Setting, "timeout.reconciliation", 120*time.Second)
	s.Jitter = s.duration(in.Setting, "timeout.reconciliation.jitter", min(s.Poll/2, time.Minute))
	s.SyncTimeout = s.duration(in.Param, "controller.sync.timeout.seconds", 0)
	s.PersistHealth = in.Param("controller.resource.health.persist") == "true"
	for key := range in.ConfigMaps["argocd-notifications-cm"].Data {
		s.Notifies = s.Notifies || strings.HasPrefix(key, "trigger.")
	}
	return s
}

func (s *Settings) duration(lookup func(string) string, key string, fallback time.Duration) time.Duration {
	d, err := ParseDuration(lookup(key), fallback)
	if err != nil {
		s.Warnings = append(s.Warnings, fmt.Sprintf("%s: %v; using %s", key, err, fallback))
	}
	return d
}

// ParseDuration reads a Go duration or bare seconds. It gives fallback for the empty text, and with an error.
func ParseDuration(text string, fallback time.Duration) (time.Duration, error) {
	if text = strings.TrimSpace(text); text == "" {
		return fallback, nil
	}
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return fallback, fmt.Errorf("%q is no duration, such as 90s or 3m", text)
	}
	return d, nil
}

// unhonoured lists the settings that would make Argo CD act in a way that Plumb does not.
func unhonoured(in *argo.Installation) []string {
	warnings, _ := Unread(in)
	options := in.Setting("resource.compareoptions")
	if strings.Contains(options, "ignoreResourceStatusField") && !strings.Contains(options, "all") {
		warnings = append(warnings, "resource.compareoptions: ignoreResourceStatusField is not honoured: "+
			"status is never compared")
	}
	if d, _ := ParseDuration(in.Setting("timeout.hard.reconciliation"), 0); d > 0 {
		warnings = append(warnings, "timeout.hard.reconciliation is not honoured: an unchanged input is rendered once")
	}
	slices.Sort(warnings)
	return warnings
}
