package tool

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

// Secrets are texts that no message may hold.
type Secrets []string

// Add takes in each string and number in a JSON value, in the forms in which a message could show it.
func (s *Secrets) Add(value any) {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			s.Add(child)
		}
	case []any:
		for _, child := range value {
			s.Add(child)
		}
	case int64:
		*s = append(*s, fmt.Sprint(value), fmt.Sprint(float64(value))) // Helm reads each number as a float
	case float64:
		*s = append(*s, fmt.Sprint(value))
	case string:
		quoted := strconv.Quote(value)
		*s = append(*s, value, quoted[1:len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(value)))
		*s = append(*s, strings.Split(value, "\n")...)
		if plain, err := base64.StdEncoding.DecodeString(value); err == nil {
			*s = append(*s, string(plain))
		}
	}
}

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

// Replacer returns what takes the secrets out of a text.
func (s Secrets) Replacer() *strings.Replacer {
	const shortest = 3 // a shorter text would garble each message, and is soon guessed
	var pairs []string
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	for _, secret := range slices.SortedFunc(slices.Values(s), longestFirst) {
		if secret = strings.TrimSpace(secret); len(secret) >= shortest {
			pairs = append(pairs, secret, "***")
		}
	}
	return strings.NewReplacer(pairs...)
}

// Hide returns the faults of err without the secrets or the credentials in URLs, and cut to a readable length.
func (s Secrets) Hide(err error) error {
	const longestMessage = 500
	hide, faults := s.Replacer(), FaultsOf(err)
	urls := regexp.MustCompile(`https?://[^\s'"]*[^\s'":]`)
	for i, f := range faults {
		message := urls.ReplaceAllStringFunc(hide.Replace(f.Message), source.RedactURL)
		message = strings.Join(strings.Fields(message), " ")
		faults[i].Object, faults[i].Message = hide.Replace(f.Object), manifest.Summary(longestMessage, errors.New(message))
	}
	return Join(faults)
}
