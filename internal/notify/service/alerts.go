package service

import (
	"cmp"
	"context"
	"errors"
	"strings"
)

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
