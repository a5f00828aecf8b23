package argocd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/google/shlex"
	"golang.org/x/term"

	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

// read returns the content of a file, of an http or https URL, or with "-" of the standard input.
func (c *call) read(name string) ([]byte, error) {
	var from io.Reader = c.input
	if strings.HasPrefix(name, "https://") || strings.HasPrefix(name, "http://") {
		request, err := http.NewRequestWithContext(c.ctx, http.MethodGet, name, nil)
		if name = source.RedactURL(name); err != nil {
			return nil, fmt.Errorf("%s is not a URL", name)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, errors.Unwrap(err))
		}
		defer response.Body.Close()
		if from = response.Body; response.StatusCode != http.StatusOK {
			return nil, fmt.Errorf("%s: %s", name, response.Status)
		}
	} else if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		from = file
	}
	data, err := io.ReadAll(io.LimitReader(from, manifest.MaxFileSize+1))
	if len(data) > manifest.MaxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, manifest.MaxFileSize>>20)
	}
	return data, err
}

// readAll returns the documents of a file, each of which must be of a kind or name none.
func readAll[T any](c *call, name, kind string) ([]*T, error) {
	data, err := c.read(name)
	if err != nil {
		return nil, err
	}
	return decodeAll[T](c, source.RedactURL(name), data, kind)
}

func decodeAll[T any](c *call, name string, data []byte, kind string) (all []*T, err error) {
	values, err := manifest.DecodeValues(name, data)
	if err != nil {
		return nil, err
	}
	for _, value := range values {
		object, ok := value.(map[string]any)
		if value == nil {
			continue
		} else if !ok {
			return nil, fmt.Errorf("%s: a document is not a map", name)
		} else if found := manifest.Object(object).Kind(); found != "" && found != kind {
			return nil, fmt.Errorf("%s: a document has the kind %q, not %s", name, found, kind)
		}
		typed, err := convert[T](value)
		if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
			return nil, fmt.Errorf("%s has the wrong type; it must be %s", place(name, data, object, wrong),
				wrong.GoType)
		} else if err != nil {
			return nil, err
		}
		_, err = convert[T](value, json.RejectUnknownMembers(true))
		if unknown, ok := errors.AsType[*json.SemanticError](err); ok {
			c.note("%s is unknown, and is left out", place(name, data, object, unknown))
		}
		all = append(all, typed)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s holds no %s", name, kind)
	}
	return all, nil
}

// place returns the file and the field of a fault, with the line if the document is a whole manifest.
func place(file string, data []byte, object manifest.Object, fault *json.SemanticError) string {
	var path manifest.Path
	for token := range fault.JSONPointer.Tokens() {
		if index, err := strconv.Atoi(token); err == nil {
			path = path.Item(index, "")
		} else {
			path = path.Field(token)
		}
	}
	manifests, _ := manifest.Decode(file, data)
	same := func(m manifest.Manifest) bool { return m.Object.Key() == object.Key() }
	if i := slices.IndexFunc(manifests, same); i >= 0 {
		file += ":" + strconv.Itoa(manifests[i].Line(path))
	}
	return file + ": " + path.String()
}

// convert copies a value into another type by way of JSON.
func convert[T any](value any, options ...json.Options) (*T, error) {
	typed := new(T)
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, typed, options...)
	}
	return typed, err
}

// ask returns the answer to a question. It gives way to Ctrl-C, and then leaves the terminal as it was.
func (c *call) ask(question string, hidden bool) (string, error) {
	fmt.Fprint(c.cmd.ErrOrStderr(), show.Safe(question))
	read := func() (string, error) { return c.input.ReadString('\n') }
	if in := c.cmd.InOrStdin(); hidden && show.IsTerminal(in) {
		fd := int(in.(*os.File).Fd())
		if state, err := term.GetState(fd); err == nil {
			defer func() { _ = term.Restore(fd, state) }()
		}
		defer fmt.Fprintln(c.cmd.ErrOrStderr())
		read = func() (string, error) {
			secret, err := term.ReadPassword(fd)
			return string(secret), err
		}
	}
	var answer string
	answered := make(chan error, 1)
	go func() {
		var err error
		answer, err = read()
		answered <- err
	}()
	select {
	case <-c.ctx.Done():
		return "", c.ctx.Err()
	case err := <-answered:
		if err != nil && answer == "" {
			fmt.Fprintln(c.cmd.ErrOrStderr())
			return "", errors.New("the input ended with no answer to that question")
		}
		return strings.TrimRight(answer, "\r\n"), nil
	}
}

// flagOrAsk returns a flag's value, or asks for it.
func (c *call) flagOrAsk(name, question string, hidden bool) (string, error) {
	if value := c.text(name); value != "" {
		return value, nil
	}
	return c.ask(question, hidden)
}

func (c *call) agrees(question string) (bool, error) {
	answer, err := c.ask(question+" [y/n] ", false)
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes", err
}

// interactive reports whether somebody is there to ask, and has not said --yes.
func (c *call) interactive() bool { return show.IsTerminal(c.cmd.OutOrStdout()) && !c.on("yes") }

// deleting runs remove, after asking if ask is set or prompts are enabled.
func (c *call) deleting(what string, ask bool, remove func() error) error {
	if config, err := c.config(); err == nil && !c.on("yes") {
		ask = ask || either(c.given("prompts-enabled"), c.on("prompts-enabled"), config.Prompts)
	}
	if ask {
		if ok, err := c.agrees("Are you sure you want to delete " + what + "?"); !ok {
			return c.done(err, "The command to delete %s was cancelled.", what)
		}
	}
	return remove()
}

// runProgram runs a command line that the user has chosen, with more arguments.
func (c *call) runProgram(line string, args ...string) *exec.Cmd {
	words, err := shlex.Split(line)
	if err != nil || len(words) == 0 {
		words = []string{line}
	}
	cmd := exec.CommandContext(c.ctx, words[0], append(words[1:], args...)...)
	cmd.Stdin, cmd.Stderr = c.cmd.InOrStdin(), c.cmd.ErrOrStderr()
	return cmd
}

// edit lets the user change a spec in their editor, and saves it. What cannot be saved stays in its file.
func edit[T any](c *call, spec *T, save func(*T) error) error {
	before, err := encode("yaml", spec)
	if err != nil {
		return err
	}
	file, err := os.CreateTemp("", "plumb-edit-*.yaml")
	if err != nil {
		return err
	}
	_, err = file.Write(before)
	editor := c.runProgram(cmp.Or(os.Getenv("EDITOR"), "vi"), file.Name())
	editor.Stdout = c.cmd.OutOrStdout()
	if err = errors.Join(err, file.Close()); err == nil {
		err = editor.Run()
	}
	after, _ := os.ReadFile(file.Name())
	if string(after) == string(before) {
		_ = os.Remove(file.Name())
		return c.done(err, "Edit cancelled, no changes made.")
	}
	var specs []*T
	if err == nil {
		specs, err = decodeAll[T](c, file.Name(), after, "spec")
	}
	if err == nil {
		err = save(specs[0])
	}
	if err != nil {
		return fmt.Errorf("%w\nYour changes are in %s", err, file.Name())
	}
	return os.Remove(file.Name())
}
