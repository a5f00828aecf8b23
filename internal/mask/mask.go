// Package mask takes secret values out of messages, in each form in which a tool or a server may repeat them.
package mask

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	sign = "***"
	// shortest is the length from which a form is hidden wherever it occurs. A shorter one is inside many words.
	shortest = 3
)

// Forms are texts that no message may hold.
type Forms []string

// Add takes in each string and number in a JSON value.
func (f *Forms) Add(value any) { f.add(value, false) }

func (f *Forms) add(value any, booleans bool) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for _, child := range value {
			f.add(child, booleans)
		}
	case []any:
		for _, child := range value {
			f.add(child, booleans)
		}
	case bool:
		if booleans {
			f.addText(strconv.FormatBool(value))
		}
	case int64:
		f.addText(fmt.Sprint(value))
		f.addText(fmt.Sprint(float64(value))) // Helm reads each number as a float
	default:
		f.addText(fmt.Sprint(value))
	}
}

func (f *Forms) addText(text string) {
	texts := []string{text}
	if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
		texts = append(texts, string(decoded))
	}
	for _, text := range texts {
		quoted := strconv.Quote(text)
		forms := []string{text, quoted[1 : len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(text))}
		for _, form := range slices.AppendSeq(forms, strings.Lines(text)) {
			if form = strings.TrimSpace(form); form != "" {
				*f = append(*f, form)
			}
		}
	}
}

// Hider returns what takes the forms out of a text, all but those of one or two bytes. Forms that overlap go together.
func (f Forms) Hider() func(string) string {
	byStart := map[string][]string{}
	for _, form := range slices.Compact(slices.Sorted(slices.Values(f))) {
		if len(form) >= shortest {
			byStart[form[:shortest]] = append(byStart[form[:shortest]], form)
		}
	}
	return func(text string) string {
		var out strings.Builder
		done := 0 // what comes before has been written or hidden
		for i := 0; i+shortest <= len(text); i++ {
			if n := longestPrefix(byStart[text[i:i+shortest]], text[i:]); n > 0 {
				if i >= done {
					out.WriteString(text[done:i] + sign)
				}
				done = max(done, i+n)
			}
		}
		return out.String() + text[done:]
	}
}

// longestPrefix returns the length of the longest of some sorted forms that a text starts with, or 0. It searches,
// since thousands of a file's lines may start alike.
func longestPrefix(forms []string, text string) int {
	for len(forms) > 0 {
		at, found := slices.BinarySearch(forms, text)
		if found {
			return len(text)
		} else if at == 0 {
			break
		}
		// A prefix of the text is also one of the last form before it.
		before, shared := forms[at-1], 0
		if strings.HasPrefix(text, before) {
			return len(before)
		}
		for before[shared] == text[shared] {
			shared++
		}
		forms, text = forms[:at-1], text[:shared]
	}
	return 0
}

// Strict returns a hider of a JSON value that also takes out its booleans, and its shortest forms where they stand as
// words. It is for a message about that very value: in others, each "1" or "true" would go.
func Strict(value any) func(string) string {
	var forms Forms
	forms.add(value, true)
	hide := forms.Hider()
	short := slices.DeleteFunc(forms, func(form string) bool { return len(form) >= shortest })
	slices.Sort(short)
	short = slices.Compact(short)
	return func(text string) string {
		text = hide(text)
		for _, form := range slices.Backward(short) { // each before its own prefix
			if word, err := regexp.Compile(`(^|\W)` + regexp.QuoteMeta(form) + `($|\W)`); err == nil {
				text = word.ReplaceAllString(text, "${1}"+sign+"${2}")
			}
		}
		return text
	}
}
