package manifest

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// resolve returns what kubectl makes of an unquoted scalar: YAML 1.1, without timestamps and base 60.
func resolve(text string) any {
	if value, ok := nonString(text); ok {
		return value
	}
	return text
}

func staysString(text string) bool {
	_, changes := nonString(text)
	return !changes
}

func nonString(text string) (value any, ok bool) {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil, true
	case "y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true, true
	case "n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false, true
	case ".nan", ".NaN", ".NAN":
		return math.NaN(), true
	case ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF":
		return math.Inf(1), true
	case "-.inf", "-.Inf", "-.INF":
		return math.Inf(-1), true
	}
	switch first := text[0]; {
	case first == '.':
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return f, true
		}
	case first == '+' || first == '-' || '0' <= first && first <= '9':
		value = resolveNumber(strings.ReplaceAll(text, "_", ""))
	}
	return value, value != nil
}

func resolveNumber(text string) any {
	if strings.Trim(text, "0123456789+-.abcdefABCDEFoOxX") != "" {
		return nil // spares the parsers' errors for 128Mi and --flag
	}
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		return n
	}
	if n, err := strconv.ParseUint(text, 0, 64); err == nil {
		return float64(n)
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil {
		return f
	}
	if digits, ok := strings.CutPrefix(text, "0b"); ok { // kubectl takes a sign after the prefix too
		if n, err := strconv.ParseInt(digits, 2, 64); err == nil {
			return n
		}
	}
	return nil
}

// scalar returns the value of a scalar node. Its errors do not repeat the text, which may be a secret.
func scalar(n *yaml.Node) (any, error) {
	if n.Style == 0 {
		return resolve(n.Value), nil
	}
	if n.Style&yaml.TaggedStyle == 0 {
		return n.Value, nil
	}
	value, fits := resolve(n.Value), false
	switch n.Tag {
	case "!!binary":
		data, err := base64.StdEncoding.DecodeString(n.Value)
		value, fits = string([]rune(string(data))), err == nil
	case "!!null":
		fits = value == nil
	case "!!bool":
		_, fits = value.(bool)
	case "!!int":
		_, fits = value.(int64)
	case "!!float":
		if whole, ok := value.(int64); ok {
			value = float64(whole)
		}
		_, fits = value.(float64)
	default:
		return n.Value, nil
	}
	if !fits {
		return nil, fmt.Errorf("the value does not fit its tag %s", n.Tag)
	}
	return value, nil
}

// asJSON returns a scalar as it reaches the API server, which gets 1.0 and 1e3 as integers.
func asJSON(value any) (any, error) {
	f, ok := value.(float64)
	if !ok {
		return value, nil
	}
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return nil, errors.New("the value is read as infinity or NaN, which JSON cannot hold; quote it")
	}
	if f == math.Trunc(f) {
		if n, err := strconv.ParseInt(strconv.FormatFloat(f, 'f', -1, 64), 10, 64); err == nil {
			return n, nil
		}
	}
	return value, nil
}

// keyName returns the string that a map key becomes.
func keyName(n *yaml.Node) (string, error) {
	if n = target(n); n.Kind != yaml.ScalarNode {
		return "", errors.New("a map or list is used as a key; nothing renders {{ }} here, so quote it")
	}
	value, err := scalar(n)
	if err != nil {
		return "", err
	}
	switch value := value.(type) {
	case string:
		return value, nil
	case nil:
		return "", errors.New("a key is empty or null; quote it")
	case float64:
		text := strconv.FormatFloat(value, 'g', -1, 32)
		return strings.NewReplacer("+Inf", ".inf", "-Inf", "-.inf", "NaN", ".nan").Replace(text), nil
	default:
		return fmt.Sprint(value), nil
	}
}
