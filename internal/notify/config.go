package notify

import (
	"cmp"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/notify/service"
	"github.com/plumbcd/plumb/manifest"
)

const (
	configMapName = "argocd-notifications-cm"
	secretName    = "argocd-notifications-secret"
)

// settings are all that a config is made from.
type settings struct {
	data, secrets, certs map[string]string
	selfService          bool
}

func settingsOf(in *argo.Installation) settings {
	return settings{
		in.ConfigMaps[configMapName].Data, in.Secrets[secretName].Data, in.ConfigMaps[argo.TLSCertsConfigMap].Data,
		in.Param("notificationscontroller.selfservice.enabled") == "true",
	}
}

// A config is the compiled settings. It never changes.
type config struct {
	settings
	services        map[string]configuredService
	triggers        map[string][]condition
	templates       map[string]manifest.Object
	defaults        []defaultSubscription
	defaultTriggers map[string][]string // by service; under "", for any other
	context         map[string]string
	readsClock      bool // some trigger can turn true with no change to the Application
	readsProject    bool
	redactor        *strings.Replacer
}

type configuredService struct {
	kind    string
	options manifest.Object
	send    service.Sender
}

type condition struct {
	When        string   `json:"when"`
	OncePer     string   `json:"oncePer"`
	Send        []string `json:"send"`
	id          string   // its part of a state key
	when, value *vm.Program
}

type defaultSubscription struct {
	Recipients []string `json:"recipients"`
	Triggers   []string `json:"triggers"`
	Selector   string   `json:"selector"`
	selector   labels.Selector
}

// compile returns the settings that are sound, and a fault for each of the others.
func compile(s settings, previous *config) (*config, []string) {
	c := &config{
		settings: s, services: map[string]configuredService{}, triggers: map[string][]condition{},
		templates: map[string]manifest.Object{}, defaultTriggers: map[string][]string{}, redactor: redactor(s.secrets),
	}
	var faults []string
	for _, key := range slices.Sorted(maps.Keys(s.data)) {
		if err := c.read(key, s.data[key], previous); err != nil {
			faults = append(faults, c.redact(fmt.Errorf("%s: %w", key, err)))
		}
		c.readsProject = c.readsProject || strings.Contains(s.data[key], "appProject")
	}
	if s.selfService {
		faults = append(faults, "notificationscontroller.selfservice.enabled: other namespaces are not read")
	}
	return c, faults
}

func (c *config) read(key, text string, previous *config) error {
	switch kind, name, _ := strings.Cut(key, "."); kind {
	case "service":
		return c.readService(name, text, previous)
	case "trigger":
		return c.readTrigger(name, text)
	case "template":
		t, err := compileTemplate(key, text)
		if err == nil {
			c.templates[name] = t
		}
		return err
	case "defaultTriggers":
		var triggers []string
		err := yaml.Unmarshal([]byte(text), &triggers)
		c.defaultTriggers[name] = triggers
		return err
	case "subscriptions":
		return c.readDefaults(text)
	case "context":
		return yaml.Unmarshal([]byte(text), &c.context)
	}
	return errors.New("this key is not supported, and has no effect")
}

func decodeMap(key, text string) (manifest.Object, error) {
	value, err := manifest.DecodeValue(key, []byte(text))
	tree, isMap := value.(map[string]any)
	if err == nil && value != nil && !isMap {
		err = fmt.Errorf("want a map, got %s", manifest.TypeName(value))
	}
	return tree, err
}

var secretReference = regexp.MustCompile(`\$[\w-]+`)

func (c *config) readService(id, text string, previous *config) error {
	kind, name, _ := strings.Cut(id, ".")
	name = cmp.Or(name, kind)
	options, err := decodeMap("service."+id, text)
	if err != nil {
		return err
	}
	var unresolved error
	_, _ = mapLeaves("", map[string]any(options), func(path string, leaf any) (any, error) {
		return secretReference.ReplaceAllStringFunc(fmt.Sprint(leaf), func(reference string) string {
			if value, ok := c.secrets[reference[1:]]; ok {
				return strings.TrimRight(value, "\r\n")
			}
			// The text may be a password that has a $ in it, so the fault does not repeat it.
			unresolved = fmt.Errorf("a $key in %s is not in the Secret %s, and is sent as written", path[1:],
				secretName)
			return reference
		}), nil
	})
	// An unchanged service keeps its connections and Slack's threads.
	s := previous.services[name]
	if s.kind != kind || !reflect.DeepEqual(s.options, options) || !maps.Equal(previous.certs, c.certs) {
		s = configuredService{kind: kind, options: options}
		if s.send, err = service.New(kind, options, c.certs); err != nil {
			return err
		}
	}
	c.services[name] = s
	return unresolved
}

func (c *config) readTrigger(name, text string) error {
	var conditions []condition
	err := yaml.Unmarshal([]byte(text), &conditions)
	for i := 0; err == nil && i < len(conditions); i++ {
		each := &conditions[i]
		hash := sha1.Sum([]byte(each.When))
		each.id = fmt.Sprintf("%s:[%d].%s", name, i, base64.RawURLEncoding.EncodeToString(hash[:]))
		if each.when, err = expr.Compile(cmp.Or(each.When, "false")); err == nil && each.OncePer != "" {
			each.value, err = expr.Compile(each.OncePer)
		}
		c.readsClock = c.readsClock || strings.Contains(strings.ToLower(each.When+each.OncePer), "now(")
	}
	if err == nil {
		c.triggers[name] = conditions
	}
	return err
}

func (c *config) readDefaults(text string) error {
	var all []defaultSubscription
	faults := yaml.Unmarshal([]byte(text), &all)
	for _, s := range all {
		var err error
		if s.selector, err = labels.Parse(s.Selector); err == nil {
			c.defaults = append(c.defaults, s)
		}
		faults = errors.Join(faults, err)
	}
	return faults
}

// redactor hides each secret, longest first, also as it looks in a URL or between quotes.
func redactor(secrets map[string]string) *strings.Replacer {
	var forms []string
	for _, value := range secrets {
		// A shorter value, such as a port, is more often a part of the message than a secret in it.
		if value = strings.TrimSpace(value); len(value) >= 4 {
			forms = append(forms, value, url.QueryEscape(value), strings.Trim(fmt.Sprintf("%q", value), `"`))
		}
	}
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, "***")
	}
	return strings.NewReplacer(pairs...)
}

// redact returns an error as it may be logged.
func (c *config) redact(err error) string {
	const limit = 500
	text := c.redactor.Replace(err.Error())
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
