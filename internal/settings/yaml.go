package settings

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/manifest"
)

// DecodeYAML reads a setting or an annotation into a struct. A key that the struct lacks is an error.
func DecodeYAML(name, text string, into any) error {
	value, err := manifest.DecodeValue(name, []byte(text))
	if err != nil {
		return err
	}
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, into, json.RejectUnknownMembers(true))
	}
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok && errors.Is(err, json.ErrUnknownName) {
		return fmt.Errorf("%s: %s is not a known key", name, wrong.JSONPointer)
	} else if ok {
		return fmt.Errorf("%s: the value at %q has the wrong type", name, wrong.JSONPointer)
	}
	return err
}
