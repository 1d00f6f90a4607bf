package relay_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client/adminclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/typerecord"
)

func TestACostlySchemaSlowsOnlyThoseWhoPublishUnderIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := startAlly(t, nil, nil)
		// Each level applies the next one twice.
		var levels []string
		for i := range 10 {
			levels = append(levels, fmt.Sprintf(`"%d":{"allOf":[{"$ref":"#/$defs/%d"},{"$ref":"#/$defs/%[2]d"}]}`, i, i+1))
		}
		costly := `{"$ref":"#/$defs/0","$defs":{` + strings.Join(levels, ",") + `,"10":{"minProperties":1}}}`
		for name, text := range map[string]string{"costly": costly, "simple": `{"required":["n"]}`} {
			id := hub.Issue(name, tb.Publish(name), tb.Rate(100, 100))
			conn := hub.dialAdmin(id)
			_, err := adminclient.CreateType(t.Context(), conn, typerecord.Definition{
				Name: name, End: typerecord.Never, Discover: []string{typerecord.Organisation}, Schema: []byte(text),
			}, false)
			tb.Check(t, err)
			conn.Close()
			c, start := hub.Dial(id), time.Now()
			tb.Check(t, c.Advertise(t.Context(), name, ""))
			for _, e := range tb.Count(0, 40) {
				tb.Check(t, c.Publish(t.Context(), name, e))
			}
			if took := time.Since(start); took > 3*time.Second != (name == "costly") {
				t.Errorf("40 events of the %s type took %v", name, took)
			}
		}
	})
}
