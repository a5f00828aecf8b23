package service

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/manifest"
)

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
