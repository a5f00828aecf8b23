package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/plumbcd/plumb/manifest"
)

// teams posts an Adaptive Card to a workflow, or a message card to the older Office 365 connector.
type teams struct {
	client        *client
	workflows     bool
	RecipientURLs map[string]string
}

type teamsBlock struct {
	Title, Summary, Text, ThemeColor                         string
	Template, AdaptiveCard, Facts, Sections, PotentialAction jsonText
}

func (t *teams) send(ctx context.Context, m Message, b teamsBlock) error {
	address, err := lookUp(t.RecipientURLs, "recipientUrls", m.Recipient)
	var facts, sections, actions []manifest.Object
	if err = cmp.Or(err, b.Facts.parse("facts", &facts), b.Sections.parse("sections", &sections),
		b.PotentialAction.parse("potentialAction", &actions),
		b.Template.parse("template", nil), b.AdaptiveCard.parse("adaptiveCard", nil)); err != nil {
		return err
	}
	b.Text = cmp.Or(b.Text, m.Text)
	if t.workflows {
		var card any = b.AdaptiveCard
		if b.AdaptiveCard == "" {
			card = adaptiveCard(b, facts, sections, actions)
		}
		return t.client.post(ctx, address, "", object{"type": "message", "attachments": []object{
			{"contentType": "application/vnd.microsoft.card.adaptive", "content": card},
		}})
	}
	var card any = b.Template
	if b.Template == "" {
		if facts != nil {
			sections = append(sections, object{"facts": facts})
		}
		card = filled(object{
			"@type": "MessageCard", "@context": "https://schema.org/extensions", "title": b.Title, "summary": b.Summary,
			"text": b.Text, "themeColor": b.ThemeColor, "sections": sections, "potentialAction": b.PotentialAction,
		})
	}
	body, err := t.client.call(ctx, http.MethodPost, address, "", card)
	// A connector answers 200 to all, with "1" for success and prose for a failure. A workflow answers nothing.
	if answer := strings.TrimSpace(string(body)); answer != "" && answer != "1" {
		return &TemporaryError{Err: errors.New("the connector did not accept the message")}
	}
	return err
}

func adaptiveCard(b teamsBlock, facts, sections, actions []manifest.Object) object {
	var body, links []object
	if b.Title != "" {
		body = append(body, filled(object{
			"type": "TextBlock", "text": b.Title, "size": "Large", "weight": "Bolder", "color": b.ThemeColor,
			"wrap": true,
		}))
	}
	if b.Text != "" {
		body = append(body, object{"type": "TextBlock", "text": b.Text, "wrap": true})
	}
	sets := [][]manifest.Object{facts}
	for _, section := range sections {
		sets = append(sets, section.Maps("facts"))
	}
	for _, set := range sets {
		var pairs []object
		for _, fact := range set {
			pairs = append(pairs, object{"title": fact.String("name"), "value": fmt.Sprint(fact["value"])})
		}
		if pairs != nil {
			body = append(body, object{"type": "FactSet", "facts": pairs})
		}
	}
	for _, action := range actions {
		if targets := action.Maps("targets"); action["@type"] == "OpenUri" && len(targets) > 0 {
			links = append(links, object{"type": "Action.OpenUrl", "title": action["name"], "url": targets[0]["uri"]})
		}
	}
	return object{"type": "AdaptiveCard", "version": "1.4", "body": body, "actions": links}
}
