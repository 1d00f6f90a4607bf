package main

import (
	"os"

	"github.com/weir-relay/weir/client/pattern"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/hint"
)

func noteHint(text string) { note("hint: %s", printable(text)) }

// newSurvey returns a survey of the optional FILE argument, or else of standard input. A file
// is judged at its end. Anything else may have none.
func newSurvey(f *filter.Filter, args []string) *hint.Survey {
	info, err := os.Stdin.Stat()
	if len(args) > 0 && args[0] != "-" {
		info, err = os.Stat(args[0])
	}
	return hint.New(f, err != nil || !info.Mode().IsRegular(), noteHint)
}

// surveySteps returns a survey for each step of a pattern.
func surveySteps(p *pattern.Pattern, args []string) (surveys []*hint.Survey) {
	for _, f := range p.Filters() {
		surveys = append(surveys, newSurvey(f, args))
	}
	return surveys
}
