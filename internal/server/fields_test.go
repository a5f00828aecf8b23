package server

import "testing"

func TestTrim(t *testing.T) {
	const whole = `{"a":[{"b":1,"c":{"d":2,"e":9007199254740993}},null],"f":"g"}`
	for fields, want := range map[string]string{
		"f":           `{"f":"g"}`,
		"a.c.e, f.x":  `{"a":[{"c":{"e":9007199254740993}},null],"f":"g"}`,
		"a.b,a,a.c.d": `{"a":[{"b":1,"c":{"d":2,"e":9007199254740993}},null]}`,
		"-a.c,f":      `{"a":[{"b":1},null]}`,
		"-none":       whole,
		",.":          `{}`,
	} {
		if got, err := trim([]byte(whole), fields); err != nil || string(got) != want {
			t.Errorf("fields=%s gives %s, %v; want %s", fields, got, err, want)
		}
	}
}
