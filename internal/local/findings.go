package local

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// finding describes a fault. m is the object that it is in, if there is one.
func (c *checker) finding(
	app *App, m manifest.Manifest, severity show.Severity, rule string, fault *manifest.Error,
) show.Finding {
	f := show.Finding{
		Severity: severity, Rule: rule, Line: fault.Line, Object: fault.Object, Field: fault.Path.String(),
		Problem: fault.Err.Error(),
	}
	if !app.isPath() {
		f.App = app.Title
	}
	f.File, f.RepoFile = c.locate(app, fault.File)
	if f.Line > 0 && m.Object != nil {
		f.Excerpt = m.Excerpt(f.Line, 1)
	}
	if cause, ok := errors.AsType[schema.Cause](fault.Err); ok {
		f.Rule = cause.Rule()
		if f.Problem, f.Suggestion = cause.Parts(); m.Origin.Line == 0 {
			c.traceValue(app, m, fault, &f)
		}
	}
	f.Problem, f.Suggestion = app.scrub(f.Problem), app.scrub(f.Suggestion)
	return f
}

// addProblems adds what went wrong in a render. A fault in the user's files is a finding, and any other an error.
func (c *checker) addProblems(result *show.Findings, app *App) {
	add := func(severity show.Severity, rule string, err error) {
		owner, in := app, manifest.Manifest{}
		fault, placed := errors.AsType[*manifest.Error](err)
		switch {
		case placed && fault.File != "" && (app.isPath() || c.exists(fault.File)):
		case app.isPath():
			fault = &manifest.Error{File: app.Spec.Source.Path, Err: err}
		default: // of what the user can edit, the Application is the nearest
			owner, in, fault = app.Parent, app.Declared, app.Declared.Fault(nil, err)
		}
		result.Findings = append(result.Findings, c.finding(owner, in, severity, rule, fault))
	}
	for _, warning := range app.Warnings {
		add(show.Warning, "setting", errors.New(warning))
	}
	if app.unreachable {
		result.Errors = append(result.Errors, c.Faults(app, app.Err)...)
		return
	}
	for _, fault := range manifest.Split(app.Err) {
		add(show.Error, "cannot-render", fault)
	}
}

// distinct reports once what several Apps have in common, such as a fault in a base.
func distinct(findings []show.Finding) []show.Finding {
	seen := map[string]bool{}
	return slices.DeleteFunc(findings, func(f show.Finding) bool {
		if f.Line > 0 && f.Field != "" {
			f.Object = ""
		}
		key := strings.Join([]string{f.File, strconv.Itoa(f.Line), f.Object, f.Field, f.Problem, f.Note}, "\x00")
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
}
