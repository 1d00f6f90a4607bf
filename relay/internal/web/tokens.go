package web

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/internal/units"
	"github.com/weir-relay/weir/relay/internal/devices"
)

const defaultTokenLife, maxTokenLife = 15 * time.Minute, time.Hour

type issued struct {
	Token     string    `json:"token"`
	Expires   time.Time `json:"expires"`
	ExpiresIn int       `json:"expires_in"` // seconds, for a page whose clock is wrong
}

// issueToken gives a device a token with which a page can read as it.
func (s *server) issueToken(w http.ResponseWriter, r *http.Request) error {
	login, err := s.loginToAct(w, r)
	if err != nil {
		return err
	}
	fields, err := readFields(w, r, "type", "filter", "ttl")
	if err != nil {
		return err
	}
	life, err := parseLife(fields.Get("ttl"))
	if err != nil {
		return err
	}
	// A token's times are whole seconds.
	token := devices.Token{Type: fields.Get("type"), Filter: fields.Get("filter"), Expires: time.Now().Add(life + time.Second - 1).Truncate(time.Second)}
	text, refusal := s.Devices.SignToken(login, token)
	if refusal != nil {
		return refusal
	}
	// A device that is banned gets none.
	return s.asDevice(r, login, func(http.Handler) { proxy.Answer(w, issued{text, token.Expires.UTC(), int(life.Seconds())}) })
}

// parseLife takes a bare number for seconds.
func parseLife(text string) (time.Duration, error) {
	if text == "" {
		return defaultTokenLife, nil
	}
	if strings.Trim(text, "0123456789") == "" {
		text += "s"
	}
	life, err := units.ParseDuration(text)
	if err != nil || life < time.Second || life > maxTokenLife {
		return 0, fmt.Errorf("ttl: %.40q is not from 1s to 1h; give a duration such as 5m", text)
	}
	return life, nil
}
