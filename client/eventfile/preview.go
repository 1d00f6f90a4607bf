package eventfile

import (
	"bytes"
	"errors"
	"io"
	"time"
)

const (
	maxPreview = 8 << 20
	// previewTime is how long a live feed's first row may wait for others.
	previewTime = 500 * time.Millisecond
)

var errPreviewOver = errors.New("the preview is over")

// A preview reads the start of an input that cannot be read twice, and keeps it.
type preview struct {
	in      io.Reader
	kept    bytes.Buffer
	err     error
	timed   bool          // a row is being kept waiting
	waited  time.Duration // since then
	pending chan struct{} // is closed when the latest read has ended
	piece   []byte        // what that read gave
}

func (v *preview) Read(p []byte) (int, error) {
	if v.kept.Len() > maxPreview {
		return 0, errPreviewOver
	}
	v.pending = make(chan struct{})
	go func(piece []byte) {
		defer close(v.pending)
		n, err := v.in.Read(piece)
		v.piece, v.err = piece[:n], err
	}(make([]byte, min(len(p), 32<<10)))
	var late <-chan time.Time
	if v.timed {
		defer func(start time.Time) { v.waited += time.Since(start) }(time.Now())
		late = time.After(previewTime - v.waited)
	}
	select {
	case <-v.pending:
		n := copy(p, v.piece)
		v.kept.Write(v.piece)
		v.piece = nil
		return n, v.err
	case <-late:
		return 0, errPreviewOver
	}
}

// A replay gives the whole of an input that has had a preview.
type replay struct{ *preview }

func (r replay) Read(p []byte) (int, error) {
	if r.kept.Len() == 0 {
		<-r.pending
		r.kept.Write(r.piece)
		r.piece = nil
	}
	switch {
	case r.kept.Len() > 0:
		return r.kept.Read(p)
	case r.err != nil:
		return 0, r.err
	default:
		return r.in.Read(p)
	}
}
