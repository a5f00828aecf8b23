package notify

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/argo"
)

const (
	subscribePrefix     = "notifications.argoproj.io/subscribe."
	subscriptionsPrefix = "notifications.argoproj.io/subscriptions"
	// legacySuffix ends the annotations by which projects subscribed before there was subscribePrefix.
	legacySuffix = "recipients.argocd-notifications.argoproj.io"

	// maxSubscriptions keeps the state within the 256 KiB that an object's annotations may have.
	maxSubscriptions = 500
	// maxMentions bounds them before repeats are dropped. A short annotation can multiply triggers by recipients.
	maxMentions = 20 * maxSubscriptions
)

// A receiver is one recipient, such as a channel, on one service.
type receiver struct{ service, recipient string }

type subscription struct {
	trigger string
	receiver
}

// maySubscribe is the cheap test that keeps all work away from Applications that nobody follows.
func (c *config) maySubscribe(app *argo.Application, project *argo.Project) bool {
	return len(c.triggers) > 0 && (subscribes(app.Meta) || project != nil && subscribes(project.Meta) ||
		slices.ContainsFunc(c.defaults, func(s defaultSubscription) bool {
			return s.selector.Matches(labels.Set(app.Meta.Labels))
		}))
}

func subscribes(meta argo.Meta) bool {
	for key := range meta.Annotations {
		if strings.HasPrefix(key, subscribePrefix) || strings.HasPrefix(key, subscriptionsPrefix) ||
			strings.HasSuffix(key, legacySuffix) {
			return true
		}
	}
	return false
}

// subscriptions returns those that can be served, in order and once each, and an error for the others.
func (c *config) subscriptions(app *argo.Application, project *argo.Project) ([]subscription, error) {
	list := &subscriptionList{config: c}
	for _, s := range c.defaults {
		if s.selector.Matches(labels.Set(app.Meta.Labels)) {
			triggers := s.Triggers
			if len(triggers) == 0 {
				triggers = c.defaultTriggers[""]
			}
			list.addAddresses(triggers, s.Recipients)
		}
	}
	list.addAnnotations(app.Meta.Annotations)
	if project != nil {
		list.addAnnotations(project.Meta.Annotations)
		for key, value := range project.Meta.Annotations {
			if trigger, ok := strings.CutSuffix(key, legacySuffix); ok {
				list.addAddresses(split(trigger, "."), split(value, ","))
			}
		}
	}
	slices.SortFunc(list.found, func(a, b subscription) int {
		return cmp.Or(cmp.Compare(a.trigger, b.trigger), cmp.Compare(a.service, b.service),
			cmp.Compare(a.recipient, b.recipient))
	})
	found := slices.Compact(list.found)
	if len(found) > maxSubscriptions || list.mentions > maxMentions {
		return nil, fmt.Errorf("there are more than %d subscriptions", maxSubscriptions)
	}
	if len(list.faults) == 0 {
		return found, nil
	}
	slices.Sort(list.faults)
	return found, errors.New(strings.Join(slices.Compact(list.faults), "; "))
}

type subscriptionList struct {
	config   *config
	found    []subscription
	faults   []string
	mentions int
}

func (l *subscriptionList) add(triggers []string, service string, recipients ...string) {
	if _, ok := l.config.services[service]; !ok {
		l.faults = append(l.faults, fmt.Sprintf("the service %q is missing or has a fault", service))
		return
	}
	if len(triggers) == 0 {
		var ok bool
		if triggers, ok = l.config.defaultTriggers[service]; !ok {
			triggers = l.config.defaultTriggers[""]
		}
	}
	if l.mentions += len(triggers) * max(len(recipients), 1); l.mentions > maxMentions {
		return
	}
	for _, trigger := range triggers {
		if _, ok := l.config.triggers[trigger]; !ok {
			l.faults = append(l.faults, fmt.Sprintf("the trigger %q is missing or has a fault", trigger))
			continue
		}
		for _, recipient := range recipients {
			l.found = append(l.found, subscription{trigger, receiver{service, recipient}})
		}
	}
}

// addAddresses takes recipients of the form service:recipient.
func (l *subscriptionList) addAddresses(triggers, addresses []string) {
	for _, address := range addresses {
		service, recipient, _ := strings.Cut(address, ":")
		l.add(triggers, service, recipient)
	}
}

func (l *subscriptionList) addAnnotations(annotations map[string]string) {
	for key, value := range annotations {
		if rest, ok := strings.CutPrefix(key, subscribePrefix); ok {
			recipients := split(value, ";")
			if value == "" {
				recipients = []string{""}
			}
			if parts := strings.Split(rest, "."); len(parts) > 1 {
				l.add(split(parts[0], "."), parts[1], recipients...)
			} else {
				l.add(nil, rest, recipients...)
			}
		} else if strings.HasPrefix(key, subscriptionsPrefix) {
			l.addList(key, value)
		}
	}
}

func (l *subscriptionList) addList(key, text string) {
	var entries []struct {
		Trigger      []string `json:"trigger"`
		Destinations []struct {
			Service    string   `json:"service"`
			Recipients []string `json:"recipients"`
		} `json:"destinations"`
	}
	if err := yaml.Unmarshal([]byte(text), &entries); err != nil {
		l.faults = append(l.faults, fmt.Sprintf("%s is no list of trigger and destinations: %v", key, err))
	}
	for _, entry := range entries {
		for _, destination := range entry.Destinations {
			l.add(entry.Trigger, destination.Service, destination.Recipients...)
		}
	}
}

func split(text, separator string) []string {
	var parts []string
	for part := range strings.SplitSeq(text, separator) {
		if part = strings.TrimSpace(part); part != "" {
			parts = append(parts, part)
		}
	}
	return parts
}
