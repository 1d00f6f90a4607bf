package schema

import (
	"fmt"
	"regexp"

	"github.com/weir-relay/weir/event"
)

func compilePattern(text string) (event.Pattern, error) {
	re, err := regexp.Compile(text)
	if err != nil {
		return nil, fmt.Errorf("is not RE2 (%.100v); write it without lookaround or backreferences", err)
	}
	return re, nil
}
