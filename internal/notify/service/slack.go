package service

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/plumbcd/plumb/manifest"
)

// rememberedThreads bounds the grouping keys in memory. A message for a forgotten one starts a new thread.
const rememberedThreads = 10_000

type slack struct {
	client                        *client
	APIURL, Token, Username, Icon string
	DisableUnfurl                 bool

	threads *lru.Cache[[2]string, *slackThread] // by recipient and grouping key
}

type slackThread struct {
	sync.Mutex  // held while sending, so that two first messages do not start two threads
	channel, ts string
}

type slackBlock struct {
	Username, Icon, GroupingKey, DeliveryPolicy string
	Attachments, Blocks                         jsonText
	NotifyBroadcast                             bool
}

func newSlack(c *client) *slack {
	threads, _ := lru.New[[2]string, *slackThread](rememberedThreads) // fails only for a size below 1
	return &slack{client: c, threads: threads}
}

func (s *slack) send(ctx context.Context, m Message, b slackBlock) error {
	content, err := s.content(m, b)
	if err != nil {
		return err
	}
	thread := &slackThread{}
	if b.GroupingKey != "" {
		key := [2]string{m.Recipient, b.GroupingKey}
		s.threads.ContainsOrAdd(key, thread)
		if known, ok := s.threads.Get(key); ok {
			thread = known
		}
	}
	thread.Lock()
	defer thread.Unlock()
	// The update goes first, since repeating it after a failure does no harm.
	if thread.ts != "" && (b.DeliveryPolicy == "Update" || b.DeliveryPolicy == "PostAndUpdate") {
		_, err := s.call(ctx, "chat.update", content, url.Values{"channel": {thread.channel}, "ts": {thread.ts}})
		if err != nil || b.DeliveryPolicy == "Update" {
			return err
		}
	}
	place := url.Values{"channel": {m.Recipient}}
	if thread.ts != "" {
		place.Set("thread_ts", thread.ts)
		place.Set("reply_broadcast", fmt.Sprint(b.NotifyBroadcast))
	}
	posted, err := s.call(ctx, "chat.postMessage", content, place)
	if thread.ts == "" {
		thread.channel, thread.ts = posted.String("channel"), posted.String("ts")
	}
	return err
}

func (s *slack) content(m Message, b slackBlock) (url.Values, error) {
	content := url.Values{"text": {m.Text}}
	icon, iconField := cmp.Or(b.Icon, s.Icon), "icon_url"
	if strings.HasPrefix(icon, ":") {
		iconField = "icon_emoji"
	}
	for field, value := range map[string]string{
		"username": cmp.Or(b.Username, s.Username), iconField: icon,
		"attachments": string(b.Attachments), "blocks": string(b.Blocks),
	} {
		if value != "" {
			content.Set(field, value)
		}
	}
	if s.DisableUnfurl {
		content.Set("unfurl_links", "false")
		content.Set("unfurl_media", "false")
	}
	return content, cmp.Or(b.Attachments.parse("attachments", nil), b.Blocks.parse("blocks", nil))
}

var slackOutages = []string{"ratelimited", "internal_error", "fatal_error", "service_unavailable", "request_timeout"}

func (s *slack) call(ctx context.Context, method string, content, form url.Values) (manifest.Object, error) {
	maps.Copy(form, content)
	body, err := s.client.do(ctx, request{
		url: join(cmp.Or(s.APIURL, "https://slack.com/api"), method), body: []byte(form.Encode()),
		header: http.Header{"Content-Type": {"application/x-www-form-urlencoded"},
			"Authorization": {"Bearer " + s.Token}},
	})
	// Slack refuses with the status 200. Servers that only imitate it may answer with plain text.
	answer, _ := manifest.FromJSON(body)
	if answer["ok"] == false {
		err = fmt.Errorf("the receiver answered %s", answer.String("error"))
		if slices.Contains(slackOutages, answer.String("error")) {
			err = &TemporaryError{Err: err}
		}
	}
	return answer, err
}
