// Package trace records a relay's traffic, and replays it through the admission gate.
package trace

import (
	"log/slog"

	"github.com/weir-relay/weir/relay/internal/admission"
)

// A Recorder writes a trace. The nil Recorder writes nothing.
type Recorder struct{}

// NewRecorder returns nil if dir is empty.
func NewRecorder(string, int64, *slog.Logger) (*Recorder, error) { return nil, nil }

// During writes while serve runs.
func (*Recorder) During(serve func() error) error { return serve() }

// Refused records a refusal.
func (*Recorder) Refused(admission.Report) {}
