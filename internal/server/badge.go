package server

import (
	"cmp"
	"fmt"
	"html"
	"net/http"

	"github.com/plumbcd/plumb/internal/api"
)

const badgeImage = `<svg xmlns="http://www.w3.org/2000/svg" width="160" height="20" role="img" ` +
	`aria-label="%[1]s, %[3]s">` +
	`<rect width="84" height="20" fill="%[2]s"/><rect x="84" width="76" height="20" fill="%[4]s"/>` +
	`<g fill="#fff" font-family="Verdana,sans-serif" font-size="11" text-anchor="middle">` +
	`<text x="42" y="14">%[1]s</text><text x="122" y="14">%[3]s</text></g></svg>`

func (s *server) badge(x *exchange) error {
	var q api.Badge
	if err := x.read(&q); err != nil {
		return err
	}
	colour := func(status string) string {
		return cmp.Or(map[string]string{
			"Healthy": "#1a7f37", "Synced": "#1a7f37", "Progressing": "#0969da", "Degraded": "#cf222e",
			"OutOfSync": "#9a6700", "Missing": "#9a6700",
		}[status], "#59636e")
	}
	health, sync := s.service.Badge(q)
	x.w.Header().Set("Access-Control-Allow-Origin", "*")
	x.write(http.StatusOK, "image/svg+xml", fmt.Appendf(nil, badgeImage,
		html.EscapeString(string(health)), colour(string(health)), html.EscapeString(string(sync)), colour(string(sync))))
	return nil
}
