package manifest

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var (
	readOptions  = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	writeOptions = json.JoinOptions(readOptions, json.Deterministic(true))
)

// FromJSON reads one JSON object. Whole numbers become int64, and of two equal keys the last wins.
func FromJSON(data []byte) (Object, error) {
	var o Object
	err := json.Unmarshal(data, &o, readOptions)
	return o, err
}

// JSON returns the object with its keys sorted, so equal objects give equal bytes.
func (o Object) JSON() ([]byte, error) {
	return json.Marshal(map[string]any(o), writeOptions)
}

// UnmarshalJSONFrom lets an Object be a field of a struct and still keep 64-bit integers.
func (o *Object) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	value, err := ReadValue(dec)
	if err != nil {
		return err
	}
	m, ok := value.(map[string]any)
	if !ok && value != nil {
		return errors.New("not a JSON object")
	}
	*o = m
	return nil
}

// ReadValue reads the decoder's next value in the form that an Object holds.
func ReadValue(dec *jsontext.Decoder) (any, error) {
	token, err := dec.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return readMap(dec)
	case '[':
		return readList(dec)
	case '"':
		return token.String(), nil
	case '0':
		return readNumber(token.String())
	case 't', 'f':
		return token.Bool(), nil
	default:
		return nil, nil
	}
}

func readMap(dec *jsontext.Decoder) (any, error) {
	m := map[string]any{}
	for {
		token, err := dec.ReadToken()
		if err != nil || token.Kind() == '}' {
			return m, err
		}
		key := token.String()
		if m[key], err = ReadValue(dec); err != nil {
			return nil, err
		}
	}
}

func readList(dec *jsontext.Decoder) (any, error) {
	list := []any{}
	for dec.PeekKind() != ']' {
		item, err := ReadValue(dec)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	_, err := dec.ReadToken()
	return list, err
}

func readNumber(text string) (any, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, nil
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return nil, fmt.Errorf("a number of %d characters is out of range", len(text))
	}
	return asJSON(f)
}
