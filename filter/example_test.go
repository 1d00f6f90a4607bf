package filter_test

import (
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

func Example() {
	f, err := filter.Parse("mag >= 4.5 AND place LIKE '%Alaska'")
	if err != nil {
		log.Fatal(err)
	}
	e, err := event.ParseJSON([]byte(`{"mag": 5.1, "place": "Adak, Alaska"}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(f.Match(e, nil))
	// Output: true
}

func ExampleSyntaxError() {
	_, err := filter.Parse("mag == 5")
	if syntax, ok := errors.AsType[*filter.SyntaxError](err); ok {
		fmt.Println(syntax)
		fmt.Println(syntax.Caret())
	}
	// Output:
	// column 5: "==" is not an operator; write "="
	// mag == 5
	//     ^
}

func ExampleIndex() {
	index := filter.NewIndex[string]()
	for name, text := range map[string]string{
		"ann": "mag >= 4.5",
		"bob": "net IN ('ak', 'hv')",
		"cyd": "net = 'ci' AND mag > 3",
	} {
		f, err := filter.Parse(text)
		if err != nil {
			log.Fatal(err)
		}
		index.Add(name, f)
	}
	e, err := event.ParseJSON([]byte(`{"mag": 5.1, "net": "ak"}`))
	if err != nil {
		log.Fatal(err)
	}
	names := index.Match(nil, e, nil)
	slices.Sort(names)
	fmt.Println(names)
	// Output: [ann bob]
}

func ExampleCatchAll() {
	strong, _ := filter.Parse("mag >= 4.5")
	weak, _ := filter.Parse("mag < 5")
	fmt.Println(filter.CatchAll(strong), filter.CatchAll(strong, weak))
	// Output: false true
}
