package spelling

import "testing"

func TestDistance(t *testing.T) {
	for words, want := range map[[2]string]int{
		{"", ""}: 0, {"", "rate"}: 4, {"rate", "rate"}: 0, {"rate", "rates"}: 1, {"rate", "late"}: 1,
		{"burst", "brust"}: 1, {"kitten", "sitting"}: 3,
	} {
		if there, back := Distance(words[0], words[1]), Distance(words[1], words[0]); there != want || back != want {
			t.Errorf("%q: got %d and %d, want %d", words, there, back, want)
		}
	}
}

func TestList(t *testing.T) {
	for n, want := range []string{"", "a", "a or b", "a, b or c"} {
		if got := List([]string{"a", "b", "c"}[:n], "or"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
