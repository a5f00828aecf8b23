package tool

import (
	"errors"
	"regexp"
	"strings"

	"github.com/plumbcd/plumb/internal/mask"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

// Secrets are texts that no message may hold.
type Secrets struct{ mask.Forms }

// AddObject takes in the values of an object, if it is a Secret.
func (s *Secrets) AddObject(o manifest.Object) {
	if o.Kind() == "Secret" {
		s.Add([]any{o["data"], o["stringData"]})
	}
}

func (s *Secrets) addPatch(text string, ofSecret bool) {
	docs, _ := manifest.DecodeValues("", []byte(text))
	for _, doc := range docs {
		o, _ := doc.(map[string]any)
		if ofSecret || o["kind"] == "Secret" || o["kind"] == nil {
			s.Add([]any{o["data"], o["stringData"]})
		}
		operations, _ := doc.([]any)
		for _, operation := range operations {
			o, _ := operation.(map[string]any)
			at, _ := o["path"].(string)
			if ofSecret || strings.HasPrefix(at, "/data") || strings.HasPrefix(at, "/stringData") {
				s.Add(o["value"])
			}
		}
	}
}

// Hide returns the faults of err without the secrets or the credentials in URLs, and cut to a readable length.
func (s Secrets) Hide(err error) error {
	const longestMessage = 500
	hide, faults := s.Hider(), FaultsOf(err)
	urls := regexp.MustCompile(`https?://[^\s'"]*[^\s'":]`)
	for i, f := range faults {
		message := urls.ReplaceAllStringFunc(hide(f.Message), source.RedactURL)
		message = strings.Join(strings.Fields(message), " ")
		faults[i].Object, faults[i].Message = hide(f.Object), manifest.Summary(longestMessage, errors.New(message))
	}
	return Join(faults)
}
