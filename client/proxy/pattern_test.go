package proxy_test

import (
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
)

func TestAPatternIsStreamedAsMatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		path := "/events/quake?tolerance=1s&pattern=" + url.QueryEscape("() NOT FOLLOWED BY () WITHIN 20s BY station")
		l := r.listen(path)
		l.next("ready")
		r.post("/events/quake", `{"station":"mill","n":1} {"station":"mill","n":2} {"n":3}`).want(t, http.StatusOK)
		l.next("gap", `"reason":"incomplete"`)
		l.next("")
		l.next("match", `[{"type":"quake"`, `"name":"app"`, `"n":2}}]`)
		r.listen(path, "Last-Event-ID: "+l.id).next("gap", "pending absences")

		r.call(http.MethodGet, "/events/quake?pattern=()", nil).want(t, http.StatusBadRequest, "WITHIN")
		r.call(http.MethodGet, "/events/quake?tolerance=1s", nil).want(t, http.StatusBadRequest, "pattern")
	})
}
