package proxy_test

import (
	"testing"
	"testing/synctest"

	"github.com/weir-relay/weir/internal/testing/testbed"
)

func TestAnAtomicPostIsAcceptedWholeOrNotAtAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, testbed.Start(t, testbed.Memory(), "[[type]]\nname = 'typed'\nattributes.n = { type = 'int', max = 9 }"), testbed.Memory())
		sub := r.Watch("typed")
		r.post("/events/typed?atomic=true", numbered(8, 12)).want(t, 400, `"accepted":0,"refused":4,"unconfirmed":0,"errors":[{"event":3,"line":3,"reason":"schema"`, `"}]}`)
		r.post("/events/typed?atomic=true", numbered(5, 7)+"{").want(t, 400, `"accepted":0,"refused":0`, `"line":3`)
		r.post("/events/typed?atomic=true", numbered(0, 1025)).want(t, 413, `"accepted":0,"refused":0`)
		r.post("/events/typed?atomic=maybe", numbered(5, 7)).want(t, 400, "neither true nor false")
		const cloud = `{"specversion":"1.0","id":"1","source":"/a","type":"`
		r.post("/events?atomic=true", cloud+`typed"}`+cloud+`quake"}`).want(t, 400, `"accepted":0`, "one type")
		r.post("/events/typed?atomic", numbered(0, 3)).want(t, 200, `"accepted":3`)
		testbed.ExpectCount(t, sub, 0, 3)
	})
}
