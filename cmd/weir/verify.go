package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weir-relay/weir/client"
)

func verifyCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Check signed events offline",
		Long: `Check the lines that "weir sub --signed" printed against this home's trust anchors.
No relay and no key is needed. A credential is judged as of the signed time,
and against the revocations that this home had heard of when it last connected.`,
		Example: `  weir sub quake 'mag >= 4.5' --signed --count 10 > signed.jsonl
  weir verify signed.jsonl`,
		Args: checkArgs,
		RunE: func(_ *cobra.Command, args []string) error {
			h, err := g.openHome()
			if err != nil {
				return err
			}
			verifier, err := client.OpenVerifier(h.Dir())
			if err != nil {
				return err
			}
			in, err := openInput(args)
			if err != nil {
				return err
			}
			defer in.Close()
			return verify(g, verifier, in)
		},
	}
}

// A verdict is what --json prints for each line.
type verdict struct {
	Line      int    `json:"line"`
	Valid     bool   `json:"valid"`
	Publisher string `json:"publisher,omitempty"`
	Name      string `json:"name,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Message   string `json:"message,omitempty"`
}

func verify(g *globals, verifier *client.Verifier, in io.Reader) error {
	var lines lineCounter
	dec := jsontext.NewDecoder(io.TeeReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), &lines))
	var total, failed int64
	for ; dec.PeekKind() != 0 || len(bytes.TrimSpace(dec.UnreadBuffer())) > 0; total++ {
		v := verdict{Line: lines.at(bytes.TrimLeft(dec.UnreadBuffer(), " \t\r\n"))}
		text, err := dec.ReadValue()
		if err != nil || text.Kind() != '{' {
			return unreadable(v.Line, err)
		}
		m, err := verifier.Verify(text)
		switch refusal, refused := errors.AsType[*client.Refusal](err); {
		case err == nil:
			v.Valid, v.Publisher, v.Name = true, m.Publisher.Signer().ID, m.Publisher.Name()
		case refused:
			failed++
			v.Reason, v.Message = refusal.Reason, refusal.Message
			note("line %d: %v", v.Line, refusal)
		default:
			return badInputf("line %d: %w", v.Line, err)
		}
		if g.json {
			if err := printJSON(v); err != nil {
				return err
			}
		}
	}
	if _, err := dec.ReadValue(); !errors.Is(err, io.EOF) {
		return err
	}
	switch {
	case total == 0:
		return badInputf("the input has no signed events; they come from `weir sub --signed`")
	case failed > 0:
		return alreadyTold{exitRefused, fmt.Sprintf("%d of %s failed", failed, events(total))}
	default:
		note("%s verified", events(total))
		return nil
	}
}

// unreadable explains why no object could be read on a line.
func unreadable(line int, err error) error {
	cause := "not a JSON object"
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		cause = fmt.Sprintf("invalid JSON: %v", syntax.Err)
	} else if err != nil {
		return err
	}
	return badInputf("line %d: %s; give the lines as `weir sub --signed` printed them", line, cause)
}

// A lineCounter counts the line breaks that a decoder has read.
type lineCounter struct{ breaks int }

func (c *lineCounter) Write(b []byte) (int, error) {
	c.breaks += bytes.Count(b, []byte{'\n'})
	return len(b), nil
}

// at returns the line on which the decoder's unread text starts.
func (c *lineCounter) at(unread []byte) int { return 1 + c.breaks - bytes.Count(unread, []byte{'\n'}) }
