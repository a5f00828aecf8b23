package show

import (
	"cmp"
	"io"
	"net/url"
	"slices"
	"strings"
)

type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver struct {
				Name    string      `json:"name"`
				Version string      `json:"version"`
				Rules   []sarifRule `json:"rules"`
			} `json:"driver"`
		} `json:"tool"`
		Invocations [1]struct {
			Successful bool          `json:"executionSuccessful"`
			Notes      []sarifResult `json:"toolExecutionNotifications"`
		} `json:"invocations"`
		Results []sarifResult `json:"results"`
	}
	sarifRule struct {
		ID string `json:"id"`
	}
	sarifResult struct {
		Rule      string          `json:"ruleId,omitempty"`
		Level     Severity        `json:"level"`
		Message   sarifText       `json:"message"`
		Locations []sarifLocation `json:"locations,omitempty"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
	sarifLocation struct {
		Physical struct {
			Artifact struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region struct {
				Line int `json:"startLine"`
			} `json:"region"`
		} `json:"physicalLocation"`
	}
)

// In SARIF's text, brackets can make a link, and braces a placeholder.
var sarifEscapes = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}")

func sarifNote(level Severity, text string) sarifResult {
	return sarifResult{Level: level, Message: sarifText{sarifEscapes.Replace(Line(text))}}
}

// SARIF writes the findings as SARIF 2.1.0. version is Plumb's.
func (f *Findings) SARIF(w io.Writer, version string) error {
	var run sarifRun
	driver, invocation := &run.Tool.Driver, &run.Invocations[0]
	driver.Name, driver.Version, invocation.Successful = "plumb", version, len(f.Errors) == 0
	for _, finding := range f.Findings {
		if rule := (sarifRule{finding.Rule}); !slices.Contains(driver.Rules, rule) {
			driver.Rules = append(driver.Rules, rule)
		}
		result := sarifNote(finding.Severity, finding.message()+parenthesis(finding.context()))
		if file := cmp.Or(finding.RepoFile, finding.File); file != "" {
			result.Locations = make([]sarifLocation, 1)
			at := &result.Locations[0].Physical
			at.Artifact.URI, at.Region.Line = (&url.URL{Path: file}).String(), max(finding.Line, 1)
		}
		result.Rule = finding.Rule
		run.Results = append(run.Results, result)
	}
	for _, text := range f.Unchecked {
		invocation.Notes = append(invocation.Notes, sarifNote(Warning, "could not check "+text))
	}
	for _, text := range f.Errors {
		invocation.Notes = append(invocation.Notes, sarifNote(Error, text))
	}
	return JSON(w, sarifLog{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{run}})
}
