package proxy_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/internal/testing/testbed"
)

// expect makes a request that must get a status, and a body with the parts.
func (r *rig) expect(status int, request, body string, parts ...string) string {
	r.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	response := r.do(method, path, strings.NewReader(body))
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(r.t, err)
	reply{status: response.StatusCode, header: response.Header, text: string(text)}.want(r.t, status, parts...)
	return string(text)
}

// takeJob returns the path of a job of the group w.
func (r *rig) takeJob(query string, parts ...string) string {
	r.t.Helper()
	var answer struct {
		Job string `json:"job"`
	}
	check(r.t, json.Unmarshal([]byte(r.expect(http.StatusOK, "POST /groups/w/take?type=order"+query, "", parts...)), &answer))
	return "/jobs/" + answer.Job
}

func TestJobsOfAGroup(t *testing.T) {
	r := onSockets(t)
	r.post("/events/order", numbered(0, 2)).want(t, http.StatusOK)

	job := r.takeJob("&since=1h&attempts=2", `"event":{"n":0}`, `"attempt":1`, `"name":"app"`)
	r.expect(http.StatusNoContent, "POST "+job+"/extend", "")
	r.expect(http.StatusNoContent, "POST "+job+"/ack", "")
	r.expect(http.StatusGone, "POST "+job+"/fail", "", "lease-lost")

	// A proxy that stops gives its jobs back, and they lose no attempt.
	r.takeJob("", `"event":{"n":1}`)
	r.stop()
	r.start(testbed.Loopback())
	for _, attempt := range []string{"1", "2"} {
		job = r.takeJob("", `"event":{"n":1}`, `"attempt":`+attempt)
		r.expect(http.StatusNoContent, "POST "+job+"/fail", "out of boxes")
	}
	r.expect(http.StatusNoContent, "POST /groups/w/take?type=order&wait=0", "")
	r.expect(http.StatusOK, "GET /groups/app%2Fw", "", `"set_aside":1`)
	r.expect(http.StatusOK, "GET /groups/w/dead", "", `"event":{"n":1}`, `"why":"out of boxes"`)

	r.expect(http.StatusBadRequest, "POST /groups/w/discard", "id=1", "no body") // which would discard all
	r.expect(http.StatusOK, "POST /groups/w/discard?id="+strings.Repeat("0", 32), "", `{"events":0}`)
	r.expect(http.StatusOK, "POST /groups/w/retry", "", `{"events":1}`)
	r.takeJob("&lease=100ms", `"event":{"n":1}`, `"attempt":1`)
	job = r.takeJob("", `"event":{"n":1}`, `"attempt":2`)
	r.expect(http.StatusNoContent, "POST "+job+"/ack", "")

	r.expect(http.StatusBadRequest, "POST /groups/w/take", "", "type is missing")
	r.expect(http.StatusNotFound, "GET /groups/w/take?type=order", "", "use POST")
	r.expect(http.StatusNoContent, "DELETE /groups/w", "")
	r.takeJob("&since=1h", `"event":{"n":0}`) // which makes it anew
	r.expect(http.StatusForbidden, "POST /groups/x/take?type=quake", "", "without the parameter since or a group")
}
