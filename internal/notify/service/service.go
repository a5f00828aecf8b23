// Package service delivers one message to one receiver, such as a Slack channel. It makes one attempt, and its errors
// hold no URL, since a URL is often the credential.
package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Message is a rendered notification.
type Message struct {
	Recipient string
	Text      string
	// Block is the template's part for this service, or nil. Its numbers are text.
	Block map[string]any
}

// A Sender delivers messages. It may be called concurrently.
type Sender func(context.Context, Message) error

// A TemporaryError is a failure that may pass by itself.
type TemporaryError struct {
	Err        error
	RetryAfter time.Duration // what the receiver asks for, if anything
}

func (e *TemporaryError) Error() string { return e.Err.Error() }
func (e *TemporaryError) Unwrap() error { return e.Err }

// New returns the sender for a type of service. Numbers in options are text. certs holds PEM roots by host name.
func New(kind string, options map[string]any, certs map[string]string) (Sender, error) {
	c := &client{certs: certs}
	if err := decode(options, c); err != nil {
		return nil, err
	}
	switch kind {
	case "slack":
		return bind(options, newSlack(c))
	case "webhook":
		return bind(options, &webhook{client: c})
	case "email":
		return bind(options, &email{client: c})
	case "teams":
		return bind(options, &teams{client: c})
	case "teams-workflows":
		return bind(options, &teams{client: c, workflows: true})
	case "github":
		return bind(options, &github{client: c})
	case "pagerdutyv2":
		return bind(options, &pagerDuty{client: c})
	case "opsgenie":
		return bind(options, &opsgenie{client: c})
	case "googlechat":
		return bind(options, &googleChat{client: c})
	case "telegram":
		return bind(options, &telegram{client: c})
	case "mattermost":
		return bind(options, &mattermost{client: c})
	}
	return nil, fmt.Errorf("the service type %q is not supported; a webhook can often take its place", kind)
}

// bind fills a service's exported fields from its options, and has each message's block decoded as a B.
func bind[B any](options map[string]any, s interface {
	send(context.Context, Message, B) error
},
) (Sender, error) {
	if err := decode(options, s); err != nil {
		return nil, err
	}
	return func(ctx context.Context, m Message) error {
		var block B
		if err := decode(m.Block, &block); err != nil {
			return fmt.Errorf("in the template, %w", err)
		}
		return s.send(ctx, m, block)
	}, nil
}

func encode(value any) ([]byte, error) {
	return json.Marshal(value, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// decode names a field of the wrong type, and not its value.
func decode(value map[string]any, into any) error {
	data, err := encode(value)
	if err != nil {
		return err
	}
	err = json.Unmarshal(data, into, json.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true))
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("the field %s has the wrong type", wrong.JSONPointer)
	}
	return err
}

// jsonText is a field of a template that holds JSON as text. It is written out as that JSON.
type jsonText string

func (t jsonText) MarshalJSON() ([]byte, error) { return []byte(t), nil }

// parse checks the text, and reads it into a value unless that is nil. Empty text is no fault.
func (t jsonText) parse(field string, into any) error {
	if t == "" {
		return nil
	}
	if into == nil {
		into = new(any)
	}
	err := json.Unmarshal([]byte(t), into, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if err != nil {
		return fmt.Errorf("the template's %s is not the JSON that it should be: %w", field, err)
	}
	return nil
}

// lookUp returns a recipient's entry in one of a service's maps.
func lookUp(entries map[string]string, field, recipient string) (string, error) {
	if entry := entries[recipient]; entry != "" {
		return entry, nil
	}
	return "", fmt.Errorf("the service's %s has no entry for %q", field, recipient)
}

// shorten cuts text to a receiver's limit, which counts characters.
func shorten(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-3]) + "..."
	}
	return text
}

type object = map[string]any

// filled removes the fields that are empty text.
func filled(o object) object {
	for key, value := range o {
		if value == "" || value == jsonText("") {
			delete(o, key)
		}
	}
	return o
}
