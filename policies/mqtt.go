package policies

import (
	"cmp"
	"time"

	"github.com/weir-relay/weir/internal/units"
)

// MQTT bounds what a relay keeps for MQTT clients.
type MQTT struct {
	Retain        Duration `toml:"retain"`         // How long messages of QoS 1 and 2 are kept, unless their type is retained.
	RetainSize    Size     `toml:"retain_size"`    // The most that those take together. The oldest go first.
	Sessions      int      `toml:"sessions"`       // Stored sessions of one identity.
	MaxSessions   int      `toml:"max_sessions"`   // Stored sessions in all.
	SessionExpiry Duration `toml:"session_expiry"` // The longest that a stored session awaits its client.
}

func (m MQTT) check(k key) *fault {
	return cmp.Or(
		between(k.child("retain"), m.Retain, Duration(time.Second), maxAge),
		between(k.child("retain_size"), m.RetainSize, minRetainSize, units.MaxSize),
		between(k.child("sessions"), m.Sessions, 0, maxCount),
		between(k.child("max_sessions"), m.MaxSessions, 0, maxCount),
		between(k.child("session_expiry"), m.SessionExpiry, Duration(time.Second), maxAge),
	)
}

// Logs returns the limits of the [QoSLog] and the [RetainedLog]. They are this relay's own, and no rules of its organisation.
func (m MQTT) Logs() Retentions {
	return Retentions{
		QoSLog:      {Type: QoSLog, Age: time.Duration(m.Retain), Size: int64(m.RetainSize), Flexible: true},
		RetainedLog: {Type: RetainedLog, Age: time.Duration(maxAge), Size: defaultRetainSize, Flexible: true, Key: "$topic"},
	}
}
