package web

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/identity"
)

type enrolled struct {
	Name     string      `json:"name"`
	Password string      `json:"password"`
	ID       identity.ID `json:"id"`
}

// enrol makes a device with an invite's token.
func (s *server) enrol(w http.ResponseWriter, r *http.Request) error {
	fields, err := readFields(w, r, "token", "invite", "name")
	if err != nil {
		return err
	}
	token := cmp.Or(shownIn(r).secret, fields.Get("token"), fields.Get("invite"))
	if token == "" {
		return errors.New(`there is no token; send that of an invite as the body, or as in {"token": "weir1…", "name": "sensor-7"}`)
	}
	// A connection that was closed for its time now would lose the password, and spend the invite.
	c := callerOf(r)
	if s.finishHandshake(c) != nil {
		return errTooSlow
	}
	login, password, refusal := s.Devices.Enrol(r.Context(), c.peer.Addr(), token, fields.Get("name"))
	if refusal != nil {
		return refusal
	}
	w.Header().Set("Connection", "close") // it counts against no identity
	proxy.Answer(w, enrolled{login.Credential.HomeName(), password, login.Credential.ID()})
	return nil
}
