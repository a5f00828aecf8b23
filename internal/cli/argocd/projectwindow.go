package argocd

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/project"
)

type window = argo.SyncWindow

var windowFields = []field[window]{
	{"kind,k", "allow or deny", func(w *window) any { return &w.Kind }},
	{"schedule", "when it opens, as for cron", func(w *window) any { return &w.Schedule }},
	{"duration", "how long it stays open, such as 1h", func(w *window) any { return &w.Duration }},
	{"time-zone", "the zone of the schedule (default: UTC)", func(w *window) any { return &w.TimeZone }},
	{"applications", "globs of the Applications that it is for",
		func(w *window) any { return (*commas)(&w.Applications) }},
	{"namespaces", "globs of their namespaces", func(w *window) any { return (*commas)(&w.Namespaces) }},
	{"clusters", "globs of their clusters", func(w *window) any { return (*commas)(&w.Clusters) }},
	{"use-and-operator", "all three must match", func(w *window) any { return &w.AndOperator }},
	{"manual-sync", "admit syncs by hand", func(w *window) any { return &w.ManualSync }},
	{"sync-overrun", "let a sync that has begun finish", func(w *window) any { return &w.SyncOverrun }},
	{"description", "what it is for", func(w *window) any { return &w.Description }},
}

func windowsCommand() command {
	// byID returns a command that changes the window with the ID that list shows.
	byID := func(name, short string, flags []flag, change func(c *call, windows *[]window, i int) error) command {
		return command{use: name + " PROJECT ID", short: short, example: "payments 0", flags: flags,
			run: func(c *call) error {
				return c.changeProject(func(r *rules) error {
					i, err := strconv.Atoi(c.args[1])
					if err != nil || i < 0 || i >= len(r.SyncWindows) {
						return fmt.Errorf("window with id '%s' not found", c.args[1])
					}
					return change(c, &r.SyncWindows, i)
				})
			}}
	}
	commands := []command{
		{use: "list PROJECT", short: "List a project's sync windows", example: "payments", run: listWindows,
			flags: []flag{output("wide", "json", "yaml")}},
		{use: "add PROJECT", short: "Add a sync window", flags: flagsOf(windowFields),
			example: "payments -k deny --schedule '0 22 * * *' --duration 8h --applications '*'",
			run: func(c *call) error {
				return c.changeProject(func(r *rules) error {
					r.SyncWindows = append(r.SyncWindows, window{TimeZone: "UTC"})
					return apply(c, windowFields, &r.SyncWindows[len(r.SyncWindows)-1])
				})
			}},
		byID("update", "Change a sync window", flagsOf(windowFields), func(c *call, windows *[]window, i int) error {
			return apply(c, windowFields, &(*windows)[i])
		}),
		byID("delete", "Delete a sync window", nil, func(_ *call, windows *[]window, i int) error {
			*windows = slices.Delete(*windows, i, i+1)
			return nil
		}),
	}
	for _, f := range windowFields {
		if f.name != "manual-sync" && f.name != "sync-overrun" {
			continue
		}
		for _, on := range []bool{true, false} {
			commands = append(commands, byID(either(on, "enable-", "disable-")+f.name,
				either(on, "Do ", "Do not ")+f.help, nil,
				func(_ *call, windows *[]window, i int) error {
					*f.at(&(*windows)[i]).(*bool) = on
					return nil
				}))
		}
	}
	return command{use: "windows", short: "Manage a project's sync windows", sub: commands}
}

func listWindows(c *call) error {
	p, err := c.project()
	if err != nil {
		return err
	}
	id := -1
	enabled := func(on bool) string { return either(on, "Enabled", "Disabled") }
	return listing[window]{
		header: "ID,STATUS,KIND,SCHEDULE,DURATION,APPLICATIONS,NAMESPACES,CLUSTERS," +
			"MANUALSYNC,SYNCOVERRUN,TIMEZONE,USEANDOPERATOR",
		row: func(w window) row {
			status := "Invalid"
			if parsed, err := project.ParseWindow(w); err == nil {
				active, _ := parsed.Active(time.Now())
				status = either(active, "Active", "Inactive")
			}
			id++
			return row{
				id, status, w.Kind, w.Schedule, w.Duration, joined(w.Applications, ",", "-"),
				joined(w.Namespaces, ",", "-"),
				joined(w.Clusters, ",", "-"), enabled(w.ManualSync), enabled(w.SyncOverrun), w.TimeZone,
				enabled(w.AndOperator),
			}
		},
	}.print(c, p.Spec.SyncWindows)
}
