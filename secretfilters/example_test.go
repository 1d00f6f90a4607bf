package secretfilters_test

import (
	"crypto/rand"
	"fmt"
	"time"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/secretfilters"
)

func ExampleVeil() {
	var seed [32]byte
	rand.Read(seed[:])
	veil := secretfilters.NewVeil[int](secretfilters.Hidden.Privacy(), seed)
	for key, text := range []string{"mag >= 4.5", "mag > 7", "origin = 'JFK' AND mag BETWEEN 2.2 AND 5"} {
		f, _ := filter.Parse(text)
		veil.Add(key, f)
	}
	added, _ := veil.Tick(time.Now())
	for _, entry := range added {
		fmt.Println(entry)
	}
	// Output:
	// mag >= 2 AND mag < 4 AND origin IN BUCKET 219 OF 256
	// mag >= 4
}
