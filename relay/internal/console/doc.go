// Package console is the relay's page for operators. The page can do nothing but make admin
// calls, in the name of the admin whose link signed it in.
//
// The page is plain HTML, CSS and ES modules in the folder web, with no build step. It shows names, reasons and
// events only as text nodes, and its Content-Security-Policy forbids markup from strings. Control and bidirectional
// characters are spelled out, as in ‹U+202E›. The page cannot be framed.
//
// The page's test needs chromium and rbldnsd, and can save each view in light, in dark and at a phone's width:
//
//	go test ./relay/internal/console -run Chromium -screenshots /tmp/shots
package console
