package admin

import (
	"strings"
	"testing"
)

var sample = Token{Address: "relay.example:7460", Root: [32]byte{1, 2, 3}, Secret: [16]byte{4, 5, 6}}

func TestATokenSurvivesPasting(t *testing.T) {
	text := sample.Encode()
	for _, pasted := range []string{
		text, " " + text + "\r\n", text[:40] + "\n  " + text[40:], strings.ToUpper(text),
		"\ufeff“" + text + "”", "`" + text[:9] + "\u200b\u00a0" + text[9:] + "`",
	} {
		if got, err := ParseToken(pasted); err != nil || got != sample {
			t.Errorf("%q: got %+v, %v", pasted, got, err)
		}
	}
}

func TestAnyTypoIsNoticedAndNotRepeated(t *testing.T) {
	text := sample.Encode()
	for i := range text {
		other := "b"
		if text[i] == 'b' {
			other = "c"
		}
		for _, typed := range []string{text[:i], text[:i] + text[i+1:], text[:i] + other + text[i+1:]} {
			if _, err := ParseToken(typed); err == nil || strings.Contains(err.Error(), text[10:20]) {
				t.Fatalf("%s: got %v", typed, err)
			}
		}
	}
}

func FuzzParseToken(f *testing.F) {
	f.Add(sample.Encode())
	f.Add("weir1")
	f.Fuzz(func(t *testing.T, text string) {
		token, err := ParseToken(text)
		if err != nil {
			return
		}
		if again, err := ParseToken(token.Encode()); err != nil || again != token {
			t.Fatalf("%+v came back as %+v, %v", token, again, err)
		}
	})
}
