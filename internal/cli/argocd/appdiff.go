package argocd

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/manifest"
)

func diffCommands() []command {
	return []command{
		{use: "diff APPNAME", short: "Show what a sync would change; the exit code is 1 if anything", run: diffApp,
			misuse:  2,
			example: "guestbook\nguestbook --revision pull/42/head -o unified\nguestbook --local ./guestbook",
			flags: slices.Concat(refreshes, revisionFlags, diffTuning, []flag{
				{"exit-code", true, "fail if there is a difference"}, {"diff-exit-code", 1, "with this code"},
				output("normal", "unified"), {"server-side-diff", idle{false}, oneDiff},
				{"server-side-generate", idle{false},
					"the folder is rendered on this machine, by the server's own renderer"},
				{"local-include", idle{[]string(nil)}, "the render reads whichever files it needs"},
			})},
		{use: "manifests APPNAME", short: "Print an Application's objects",
			example: "guestbook\nguestbook --source live",
			run:     printManifests, flags: append(slices.Clip(revisionFlags),
				flag{"source", oneOf{"git", "live"}, "from where"})},
	}
}

// objectOf reads a state of the API, which is "null" or empty where there is no object.
func objectOf(state string) manifest.Object {
	object, _ := manifest.FromJSON([]byte(state))
	return object
}

// desired returns the objects of the source, the revisions or the folder that the flags choose.
func (c *call) desired(app *argo.Application) ([]manifest.Object, error) {
	at, err := c.revisions(app)
	if err != nil {
		return nil, err
	}
	answer := &api.Manifests{}
	if c.text("local") != "" {
		answer.Manifests, err = c.localManifests(app)
	} else {
		answer, err = get[api.Manifests](c, appPath(refOf(app), "manifests"),
			api.GetManifests{AppRef: refOf(app), At: at})
	}
	return mapped(answer.Manifests, objectOf), err
}

func (c *call) comparison(app *argo.Application) ([]api.ResourceDiff, error) {
	query, err := refOf(app).Resources(), error(nil)
	if query.At, err = c.revisions(app); err != nil {
		return nil, err
	}
	return items[api.ResourceDiff](c, appPath(refOf(app), "managed-resources"), query)
}

func printManifests(c *call) error {
	app, err := c.app(c.args[0])
	if err != nil {
		return err
	}
	var objects []manifest.Object
	if c.text("source") == "live" {
		var all []api.ResourceDiff
		all, err = c.comparison(app)
		objects = mapped(all, func(d api.ResourceDiff) manifest.Object { return objectOf(d.LiveState) })
	} else {
		objects, err = c.desired(app)
	}
	for _, object := range objects {
		if object != nil && err == nil {
			c.say("---")
			err = c.encoded("yaml", object)
		}
	}
	return err
}

func diffApp(c *call) error {
	app, err := c.app(c.args[0])
	if err != nil {
		return err
	}
	differs, err := c.printDiff(app)
	if err == nil && differs && c.on("exit-code") && c.number("diff-exit-code") != 0 {
		return ending{code: c.number("diff-exit-code")}
	}
	return err
}

// A difference is an object before and after a sync.
type difference struct {
	manifest.Key
	before, after manifest.Object
}

// printDiff fails if an object could not be compared, since that must not pass for no difference.
func (c *call) printDiff(app *argo.Application) (differs bool, err error) {
	all, err := c.comparison(app)
	if err != nil {
		return false, err
	}
	var (
		differences []difference
		faults      []error
	)
	if c.text("local") != "" {
		differences, err = c.localDifferences(app, all)
	}
	for _, d := range all {
		for _, fault := range d.Faults {
			if c.note("%s", fault.Message); !d.Modified && objectOf(d.LiveState) == nil {
				faults = append(faults, errors.New(d.Kind+" "+d.Name+" could not be compared"))
			}
		}
		if d.Modified && c.text("local") == "" {
			differences = append(differences, serverDifference(d))
		}
	}
	for i := 0; i < len(differences) && err == nil; i++ {
		d := differences[i]
		c.out.Printf(show.Bold, "\n===== %s/%s %s/%s ======\n", d.Group, d.Kind, d.Namespace, d.Name)
		err = c.printDifference(d)
	}
	return len(differences) > 0, cmp.Or(err, errors.Join(faults...))
}

func serverDifference(d api.ResourceDiff) difference {
	return difference{d.Key(), objectOf(d.NormalizedLiveState), objectOf(d.PredictedLiveState)}
}

func (c *call) printDifference(d difference) error {
	var texts [2][]byte
	for i, object := range []manifest.Object{d.before, d.after} {
		if object != nil {
			texts[i], _ = encode("yaml", object) // it came from JSON
		}
	}
	if program := os.Getenv("KUBECTL_EXTERNAL_DIFF"); program != "" {
		return c.externalDiff(program, texts)
	}
	hunks := show.Hunks(string(texts[0]), string(texts[1]))
	if c.text("output") == "unified" {
		c.out.Patch(hunks)
		return nil
	}
	for line := range strings.Lines(normalDiff(hunks)) {
		c.out.Printf(map[byte]show.Style{'<': show.Red, '>': show.Green}[line[0]], "%s", line)
	}
	return nil
}

// normalDiff rewrites unified hunks in the format of diff with no options, which is what the argocd command prints.
func normalDiff(hunks string) string {
	var (
		out            strings.Builder
		removed, added []string
		oldAt, newAt   int // the last line of each side before the run of changes
	)
	span := func(at, count int) string {
		return strconv.Itoa(at+min(count, 1)) + either(count > 1, ","+strconv.Itoa(at+count), "")
	}
	flush := func() {
		if len(removed)+len(added) > 0 {
			kind := either(removed == nil, "a", either(added == nil, "d", "c"))
			out.WriteString(span(oldAt, len(removed)) + kind + span(newAt, len(added)) + "\n" +
				strings.Join(removed, "") + either(kind == "c", "---\n", "") + strings.Join(added, ""))
		}
		oldAt, newAt, removed, added = oldAt+len(removed), newAt+len(added), nil, nil
	}
	start := func(field string) int {
		first, count, _ := strings.Cut(field[1:], ",")
		n, _ := strconv.Atoi(first)
		return either(count == "0", n, n-1)
	}
	for line := range strings.Lines(hunks) {
		switch line[0] {
		case '-':
			removed = append(removed, "< "+line[1:])
		case '+':
			added = append(added, "> "+line[1:])
		case ' ':
			flush()
			oldAt, newAt = oldAt+1, newAt+1
		case '@':
			flush()
			fields := strings.Fields(line)
			oldAt, newAt = start(fields[1]), start(fields[2])
		}
	}
	flush()
	return out.String()
}

func (c *call) externalDiff(program string, texts [2][]byte) error {
	dir, err := os.MkdirTemp("", "plumb-diff-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	live, desired := filepath.Join(dir, "live.yaml"), filepath.Join(dir, "desired.yaml")
	if err := errors.Join(os.WriteFile(live, texts[0], 0o600), os.WriteFile(desired, texts[1], 0o600)); err != nil {
		return err
	}
	cmd := c.runProgram(program, live, desired)
	cmd.Stdout = c.cmd.OutOrStdout()
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return nil // it has found the difference
	}
	return err
}
