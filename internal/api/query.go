package api

import (
	"encoding"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// parameters yields, under their JSON names, the fields of a struct that a query can carry.
func parameters(v reflect.Value) iter.Seq2[string, reflect.Value] {
	return func(yield func(string, reflect.Value) bool) {
		for field, value := range v.Fields() {
			name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			leaf := field.Type
			if leaf.Kind() == reflect.Pointer || leaf.Kind() == reflect.Slice {
				leaf = leaf.Elem()
			}
			switch {
			case field.Anonymous || options == "embed":
				for name, value := range parameters(value) {
					if !yield(name, value) {
						return
					}
				}
			case field.Tag.Get("rest") == "body", leaf.Kind() == reflect.Struct && leaf != reflect.TypeFor[time.Time]():
			case !yield(name, value):
				return
			}
		}
	}
}

// Parameters returns the names of all the fields of a request that a query can carry.
func Parameters(request any) (names []string) {
	for name := range parameters(reflect.Indirect(reflect.ValueOf(request))) {
		names = append(names, name)
	}
	return names
}

// Body returns a pointer to the part of a request that its body holds.
func Body(request any) any {
	for field, value := range reflect.ValueOf(request).Elem().Fields() {
		if field.Tag.Get("rest") == "body" {
			return value.Addr().Interface()
		}
	}
	return request
}

// Query returns those fields of a request that are set, and that a query can carry.
func Query(request any) url.Values {
	query := url.Values{}
	for name, value := range parameters(reflect.Indirect(reflect.ValueOf(request))) {
		switch {
		case value.IsZero():
		case value.Kind() == reflect.Slice:
			for _, item := range value.Seq2() {
				query.Add(name, fmt.Sprint(item))
			}
		case value.Kind() == reflect.Struct:
			at, _ := reflect.TypeAssert[time.Time](value)
			query.Set(name, at.Format(time.RFC3339Nano))
		default:
			query.Set(name, fmt.Sprint(reflect.Indirect(value)))
		}
	}
	return query
}

// Bind sets the fields of a request, given as a pointer, from a query. Names match in any case. Those that the request
// does not have, and empty values, are ignored.
func Bind(query url.Values, request any) error {
	folded := make(map[string][]string, len(query))
	for name, texts := range query {
		folded[strings.ToLower(name)] = texts
	}
	var faults []error
	for name, value := range parameters(reflect.ValueOf(request).Elem()) {
		for _, text := range folded[strings.ToLower(name)] {
			if text == "" {
				continue
			}
			if wanted := set(value, text); wanted != "" {
				faults = append(faults, fmt.Errorf("%s must be %s", name, wanted))
			}
		}
	}
	return errors.Join(faults...)
}

// set stores a text in a field, or adds it to a list. If it cannot, it returns what the text must be.
func set(field reflect.Value, text string) (wanted string) {
	switch field.Kind() {
	case reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
		return set(field.Elem(), text)
	case reflect.Slice:
		field.Set(reflect.Append(field, reflect.Zero(field.Type().Elem())))
		return set(field.Index(field.Len()-1), text)
	case reflect.Bool:
		flag, err := strconv.ParseBool(strings.TrimSpace(text))
		if field.SetBool(flag); err != nil {
			return "true or false"
		}
	case reflect.Int, reflect.Int64:
		number, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if field.SetInt(number); err != nil {
			return "a whole number"
		}
	case reflect.Struct:
		if at, _ := reflect.TypeAssert[encoding.TextUnmarshaler](field.Addr()); at.UnmarshalText([]byte(text)) != nil {
			return "an RFC 3339 time"
		}
	default:
		field.SetString(text)
	}
	return ""
}
