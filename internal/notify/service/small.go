package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/manifest"
)

type webhook struct {
	client    *client
	URL       string
	Headers   []struct{ Name, Value string }
	BasicAuth *struct{ Username, Password string }
}

func (w *webhook) send(ctx context.Context, m Message, block struct{ Method, Path, Body string }) error {
	r := request{method: cmp.Or(block.Method, http.MethodGet), url: w.URL, header: http.Header{}}
	r.body = []byte(block.Body)
	if m.Block == nil {
		r.body = []byte(m.Text)
	}
	if block.Path != "" {
		r.url = join(w.URL, block.Path)
	}
	for _, h := range w.Headers {
		r.header.Set(h.Name, h.Value)
	}
	if auth := w.BasicAuth; auth != nil {
		(&http.Request{Header: r.header}).SetBasicAuth(auth.Username, auth.Password)
	}
	_, err := w.client.do(ctx, r)
	return err
}

type pagerDuty struct {
	client      *client
	APIURL      string
	ServiceKeys map[string]string
}

type pagerDutyBlock struct {
	Summary, Severity, Source, Component, Group, Class, URL, DedupKey string
}

func (p *pagerDuty) send(ctx context.Context, m Message, b pagerDutyBlock) error {
	key, err := lookUp(p.ServiceKeys, "serviceKeys", m.Recipient)
	if err != nil {
		return err
	}
	if m.Block == nil {
		return errors.New("the template has no pagerdutyv2 block")
	}
	return p.client.post(ctx, join(cmp.Or(p.APIURL, "https://events.pagerduty.com"), "v2/enqueue"), "", filled(object{
		"routing_key": key, "event_action": "trigger", "dedup_key": b.DedupKey, "client": "Plumb", "client_url": b.URL,
		"payload": filled(object{
			"summary": shorten(b.Summary, 1024), "severity": b.Severity, "source": b.Source,
			"component": b.Component, "group": b.Group, "class": b.Class,
		}),
	}))
}

// filled removes the fields that are empty text.
func filled(o object) object {
	for key, value := range o {
		if value == "" || value == jsonText("") {
			delete(o, key)
		}
	}
	return o
}

type opsgenie struct {
	client  *client
	APIURL  string
	APIKeys map[string]string
}

// send passes the block on, since its fields are those of an alert.
func (o *opsgenie) send(ctx context.Context, m Message, alert object) error {
	key, err := lookUp(o.APIKeys, "apiKeys", m.Recipient)
	if err != nil {
		return err
	}
	base := cmp.Or(o.APIURL, "api.opsgenie.com")
	if !strings.Contains(base, "://") {
		base = "https://" + base
	}
	alert["message"], alert["source"] = shorten(m.Text, 130), "Plumb"
	alert["responders"] = []object{{"type": "team", "id": m.Recipient}}
	return o.client.post(ctx, join(base, "v2/alerts"), "GenieKey "+key, filled(alert))
}

type googleChat struct {
	client   *client
	Webhooks map[string]string
}

func (g *googleChat) send(ctx context.Context, m Message, block struct{ Cards, CardsV2, ThreadKey string }) error {
	address, err := lookUp(g.Webhooks, "webhooks", m.Recipient)
	if err != nil {
		return err
	}
	if u, err := url.Parse(address); err == nil && block.ThreadKey != "" {
		query := u.Query()
		query.Set("threadKey", block.ThreadKey)
		query.Set("messageReplyOption", "REPLY_MESSAGE_FALLBACK_TO_NEW_THREAD")
		u.RawQuery = query.Encode()
		address = u.String()
	}
	message := object{}
	for field, text := range map[string]string{"cards": block.Cards, "cardsV2": block.CardsV2} {
		value, err := manifest.DecodeValue("the template's "+field, []byte(text))
		if err != nil {
			return err
		}
		cards, _ := value.([]any)
		for i := 0; field == "cardsV2" && i < len(cards); i++ {
			cards[i] = object{"cardId": strconv.Itoa(i + 1), "card": cards[i]}
		}
		if value != nil {
			message[field] = value
		}
	}
	if len(message) == 0 {
		message["text"] = m.Text
	}
	return g.client.post(ctx, address, "", message)
}

type telegram struct {
	client        *client
	APIURL, Token string
}

func (t *telegram) send(ctx context.Context, m Message, _ object) error {
	message := object{"chat_id": "@" + m.Recipient, "text": shorten(m.Text, 4096), "parse_mode": "Markdown"}
	if strings.HasPrefix(m.Recipient, "-") {
		chat, topic, inTopic := strings.Cut(m.Recipient, "|")
		message["chat_id"] = chat
		if inTopic {
			id, err := strconv.Atoi(topic)
			if err != nil {
				return fmt.Errorf("the recipient %q is not of the form -chat|topic", m.Recipient)
			}
			message["message_thread_id"] = id
		}
	}
	base := cmp.Or(t.APIURL, "https://api.telegram.org")
	return t.client.post(ctx, join(base, "bot"+t.Token+"/sendMessage"), "", message)
}

type mattermost struct {
	client        *client
	APIURL, Token string
}

func (s *mattermost) send(ctx context.Context, m Message, block struct{ Attachments jsonText }) error {
	var attachments []any
	if err := block.Attachments.parse("attachments", &attachments); err != nil {
		return err
	}
	return s.client.post(ctx, join(s.APIURL, "api/v4/posts"), "Bearer "+s.Token,
		object{"channel_id": m.Recipient, "message": m.Text, "props": object{"attachments": attachments}})
}
