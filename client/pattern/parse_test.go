package pattern_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/weir-relay/weir/client/pattern"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

// Each fault has a ‸ where its error should point, and a part of that error.
var faults = map[string]string{
	"‸":                                                               "expected a step",
	"‸a = 1 FOLLOWED BY b = 2 WITHIN 1s":                              "in brackets",
	"(a) FOLLOWED BY (é ‸== 2) WITHIN 1s":                             `write "="`,
	"(a)\nFOLLOWED BY (b >‸) WITHIN 1s":                               "line 2",
	"(a) FOLLOWED BY (b)‸ \n":                                         "expected WITHIN",
	"(a) FOLLOWED BY ‸(b WITHIN 1s":                                   "never closed",
	"(a = ‸'x) WITHIN 1s":                                             "never closed",
	"(a)‸) WITHIN 1s":                                                 "pair up",
	"(a) ‸AND (b) WITHIN 1s":                                          "ALL OF",
	"(a) ‸or (b) WITHIN 1s":                                           "ANY OF",
	"(a) ‸THEN (b) WITHIN 1s":                                         "FOLLOWED BY",
	"(a)‸{3} WITHIN 1s":                                               "3 TIMES",
	"(a) ‸0 TIMES WITHIN 1s":                                          "above 0",
	"(a) ‸99999999999999999999 TIMES WITHIN 1s":                       "too many",
	"ALL OF ((a) 40 TIMES, ‸(b) 40 TIMES) WITHIN 1s":                  "too many",
	"ALL OF ((a) ‸(b)) WITHIN 1s":                                     `"," or ")"`,
	"(a) FOLLOWED BY ‸NOT (b) WITHIN 1s":                              "NOT FOLLOWED BY",
	"‸NOT FOLLOWED BY (b) WITHIN 1s":                                  "(a = 1) NOT FOLLOWED BY",
	"(a) ‸NOT (b) WITHIN 1s":                                          "NOT FOLLOWED BY",
	"((a) ‸NOT FOLLOWED BY (b)) WITHIN 1s":                            "outside all brackets",
	"(a) NOT FOLLOWED BY (b) ‸FOLLOWED BY (c) WITHIN 1s":              "absence last",
	"(a) NOT FOLLOWED BY (b) ‸NOT FOLLOWED BY (c) WITHIN 1s":          "ANY OF",
	"(a) NOT FOLLOWED BY ‸(b) 2 TIMES WITHIN 1s":                      "single event",
	"(a) NOT FOLLOWED BY ‸ALL OF ((b), (c)) WITHIN 1s":                "single event",
	"(a) NOT FOLLOWED BY (b)‸":                                        "expected WITHIN",
	"‸a.*(b) WITHIN 1s":                                               "wildcard",
	"(a) WITHIN ‸10 seconds":                                          `"30s"`,
	"(a) WITHIN 1s ‸FOLLOWED BY (b)":                                  "after all steps",
	"((a) FOLLOWED BY (b) ‸WITHIN 1s)":                                "at its end",
	"(a) WITHIN 1s BY host,‸":                                         "an attribute",
	"(a) WITHIN 1s BY ‸user-agent":                                    "double quotes",
	"(a) WITHIN 1s BY links[0].rel, ‸tags[]":                          "an attribute",
	"(a) WITHIN 1s BY ‸$host":                                         "an attribute",
	"‸" + strings.Repeat(" ", 1<<16) + "(a)":                          "64 KiB",
	strings.Repeat("ANY OF (", 32) + "‸(a)" + strings.Repeat(")", 32): "nest",
}

func TestErrorsPointAtTheFault(t *testing.T) {
	for marked, want := range faults {
		before, after, _ := strings.Cut(marked, "‸")
		_, err := pattern.Parse(before+after, "x")
		column := 1 + len([]rune(before[strings.LastIndex(before, "\n")+1:]))
		if e, ok := errors.AsType[*filter.SyntaxError](err); !ok || e.Column != column || !strings.Contains(e.Error(), want) {
			t.Errorf("%.60q: got %v, want %q in column %d", marked, err, want, column)
		}
	}
}

func TestEachTypeHasOneRouteAndSubtypesComeFirst(t *testing.T) {
	p, err := pattern.Parse(`(s = ') FOLLOWED BY (') followed by x.y() followed by ((a) AND (b)) 2 times followed by x((a) AND (b)) within 1d`, "x")
	if err != nil {
		t.Fatal(err)
	}
	common, _ := filter.Parse("c OR d")
	routes, err := p.Routes(common)
	const want = "[{x.y (c OR d) AND ((TRUE))} {x (c OR d) AND ((s = ') FOLLOWED BY (') OR ((a) AND (b)))}]"
	if got := fmt.Sprint(routes); got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`ALL OF (x.y(a = 'b') 2 TIMES, ANY OF ((c), () FOLLOWED BY (d))) WITHIN 1.5h BY $publisher, "e f".g`)
	f.Add(`(() FOLLOWED BY (a)) 3 TIMES BY a WITHIN 0s`)
	for marked := range faults {
		f.Add(strings.Replace(marked[:min(len(marked), 400)], "‸", "", 1))
	}
	e, _ := event.ParseJSON([]byte(`{"a":true,"b":true,"c":true}`))
	f.Fuzz(func(t *testing.T, text string) {
		p, err := pattern.Parse(text, "x")
		if err != nil {
			syntax, ok := errors.AsType[*filter.SyntaxError](err)
			if !ok || syntax.Cause == "" || syntax.Fix == "" || strings.ContainsAny(syntax.Error()+syntax.Caret(), "\x1b\r") {
				t.Fatalf("the error is %q", err)
			}
			return
		}
		routes, err := p.Routes(nil)
		m := pattern.NewMatcher[int](p, pattern.Options{Memory: 4096})
		for range 8 {
			m.Add(&pattern.Input{Event: e, Type: "x"}, func() (int, int) { return 0, 0 })
		}
		routed := err != nil
		for _, r := range routes {
			routed = routed || event.Includes(r.Type, "x") && r.Filter.Match(e, nil)
		}
		if len(drain(m, pattern.End)) > 0 && !routed {
			t.Fatal("an event that no route brings is in a match")
		}
	})
}
