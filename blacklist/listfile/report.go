package listfile

import (
	"fmt"
	"slices"
	"strings"
)

// maxNamed is how many bad lines an error names.
const maxNamed = 100

// BadLines is the error for a file with lines that cannot be read.
type BadLines struct {
	Format string    // as which the file was read
	Lines  []BadLine // the first hundred
	Count  int       // of all
}

// A BadLine is one line that cannot be read.
type BadLine struct {
	Number int
	Text   string // as in the file, so quote it
	Cause  string
}

func (e *BadLines) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s cannot be read in the format %s:", count(e.Count, "line"), e.Format)
	for _, l := range e.Lines {
		fmt.Fprintf(&b, "\nline %d: %.80q: %s", l.Number, l.Text, l.Cause)
	}
	if rest := e.Count - len(e.Lines); rest > 0 {
		fmt.Fprintf(&b, "\nand %d more", rest)
	}
	return b.String()
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// maxExamples is how many cases a warning names.
const maxExamples = 5

// warnings gathers cases under fixed sentences, so that a long file gives few.
type warnings []warning

type warning struct {
	sentence string
	examples []string
	count    int
}

// add notes a case, which example describes if it is among the first few.
func (ws *warnings) add(sentence string, example func() string) {
	i := slices.IndexFunc(*ws, func(w warning) bool { return w.sentence == sentence })
	if i < 0 {
		i, *ws = len(*ws), append(*ws, warning{sentence: sentence})
	}
	w := &(*ws)[i]
	w.count++
	if w.count <= maxExamples {
		w.examples = append(w.examples, example())
	}
}

func (ws warnings) sentences() (all []string) {
	for _, w := range ws {
		s := w.sentence + ": " + strings.Join(w.examples, ", ")
		if rest := w.count - len(w.examples); rest > 0 {
			s += fmt.Sprintf(" and %d more", rest)
		}
		all = append(all, s)
	}
	return all
}
