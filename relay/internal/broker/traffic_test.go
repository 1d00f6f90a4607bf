package broker

import (
	"fmt"
	"testing"
	"time"
)

func TestOnlySoManyTypesAreCountedByName(t *testing.T) {
	var table Table
	now := time.Now()
	for i := range maxCountedTypes + 5 {
		table.traffic.add(now, fmt.Sprint("t", i), 2)
	}
	if all := table.Traffic(now); len(all) != maxCountedTypes+1 || all["*"].Total != 10 {
		t.Fatalf("%d types, and the others have %+v", len(all), all["*"])
	}
	now = now.Add(time.Minute)
	table.traffic.add(now, "t0", 1)
	table.traffic.add(now, "late", 1)
	if all := table.Traffic(now); len(all) != 2 || all["late"].Total != 1 || all["t0"].Total != 3 || all["t0"].LastMinute != 1 {
		t.Errorf("after an idle minute: %+v", all)
	}
}
