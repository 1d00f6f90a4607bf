package main

import (
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"filippo.io/age"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/text/encoding/unicode"
)

// TestStories runs the scripts in testdata. The methods of story are their commands.
func TestStories(t *testing.T) {
	t.Parallel()
	type key struct{}
	cmds := map[string]func(*testscript.TestScript, bool, []string){}
	for name, do := range map[string]func(*story, []string){
		"exits": (*story).exits, "start": (*story).start, "relay": (*story).relay, "front": (*story).front,
		"await": (*story).await, "feed": (*story).feed, "signal": (*story).signal, "finish": (*story).finish,
		"get": (*story).get, "replace": (*story).replace, "utf16": (*story).utf16, "repeat": (*story).repeat,
		"overspend": (*story).overspend, "keygen": (*story).keygen, "capture": (*story).capture,
	} {
		cmds[name] = func(ts *testscript.TestScript, negated bool, args []string) {
			if negated {
				ts.Fatalf("%s cannot be negated", name)
			}
			s := ts.Value(key{}).(*story)
			s.ts, s.user = ts, user{ts, ts.Getenv("WORK"), ts.Defer}
			do(s, args)
		}
	}
	testscript.Run(t, testscript.Params{Dir: "testdata", Cmds: cmds, Setup: func(env *testscript.Env) error {
		env.Vars = append(env.Vars, user{dir: env.WorkDir}.env()...)
		env.Values[key{}] = &story{running: map[string]*process{}}
		return nil
	}})
}

type story struct {
	ts      *testscript.TestScript
	user    user
	running map[string]*process
}

// exits STATUS PROGRAM ARG... is exec with an exact exit status.
func (s *story) exits(args []string) {
	err := s.ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != s.number(args[0]) {
		s.ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// start NAME PROGRAM ARG... runs in the background, into NAME.out and NAME.err.
func (s *story) start(args []string) { s.running[args[0]] = s.user.start(args[0], args[1:]...) }

// relay FLAG... starts `weir up` on a free port as "relay", and waits until it is ready.
func (s *story) relay(args []string) { s.running["relay"], _ = s.user.up(args...) }

// front sets $FRONT to an address that outlasts the relay's restarts.
func (s *story) front([]string) { s.ts.Setenv("FRONT", s.user.newFront().address) }

// await NAME.out|NAME.err PATTERN waits until a process has printed a match.
func (s *story) await(args []string) {
	if name, ok := strings.CutSuffix(args[0], ".err"); ok {
		s.process(name).await(s.pattern(args[1]))
		return
	}
	await(s.ts, s.pattern(args[1]), s.process(strings.TrimSuffix(args[0], ".out")).stdout)
}

// feed NAME LINE writes to a process's input; with no LINE, it closes it.
func (s *story) feed(args []string) {
	stdin := s.process(args[0]).stdin
	if len(args) == 1 {
		s.ts.Check(stdin.Close())
		return
	}
	_, err := io.WriteString(stdin, args[1]+"\n")
	s.ts.Check(err)
}

// signal NAME SIGNAL sends HUP, INT, TERM, KILL, STOP or CONT.
func (s *story) signal(args []string) {
	signals := map[string]os.Signal{
		"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "STOP": syscall.SIGSTOP, "CONT": syscall.SIGCONT,
		"KILL": syscall.SIGKILL,
	}
	s.ts.Check(s.process(args[0]).cmd.Process.Signal(signals[args[1]]))
}

// finish NAME STATUS waits for a process to exit. A signal's status is -1.
func (s *story) finish(args []string) { s.process(args[0]).finish(s.number(args[1])) }

// get PATH PATTERN asks the relay's HTTP port until the status line or body matches.
func (s *story) get(args []string) {
	base := s.process("relay").await(s.pattern(`^ready.*(http://[^/]+)`))[1]
	web := http.Client{Timeout: patience}
	await(s.ts, s.pattern(args[1]), func() string {
		response, err := web.Get(base + args[0])
		s.ts.Check(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		s.ts.Check(err)
		return response.Status + "\n" + string(body)
	})
}

// capture VAR FILE PATTERN sets a variable to the pattern's first group.
func (s *story) capture(args []string) {
	match := s.pattern(args[2]).FindStringSubmatch(s.ts.ReadFile(args[1]))
	if match == nil {
		s.ts.Fatalf("no match for %#q in %s", args[2], args[1])
	}
	s.ts.Setenv(args[0], match[1])
}

// replace FROM TO PATTERN TEXT writes an edited copy. TEXT may have Go's escapes.
func (s *story) replace(args []string) {
	text, err := strconv.Unquote(`"` + strings.ReplaceAll(args[3], `"`, `\"`) + `"`)
	s.ts.Check(err)
	original := s.ts.ReadFile(args[0])
	edited := s.pattern(args[2]).ReplaceAllLiteralString(original, text)
	if edited == original {
		s.ts.Fatalf("%#q changes nothing in %s", args[2], args[0])
	}
	s.write(args[1], edited)
}

// utf16 FROM TO copies a file as Windows PowerShell would save it.
func (s *story) utf16(args []string) {
	text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s.ts.ReadFile(args[0]))
	s.ts.Check(err)
	s.write(args[1], text)
}

// repeat FILE TEXT COUNT stretches each TEXT in a file to COUNT copies.
func (s *story) repeat(args []string) {
	s.write(args[0], strings.ReplaceAll(s.ts.ReadFile(args[0]), args[1], strings.Repeat(args[1], s.number(args[2]))))
}

// keygen FILE writes an age identity, and sets $RECIPIENT to its public key.
func (s *story) keygen(args []string) {
	id, err := age.GenerateX25519Identity()
	s.ts.Check(err)
	s.write(args[0], id.String()+"\n")
	s.ts.Setenv("RECIPIENT", id.Recipient().String())
}

func (s *story) process(name string) *process {
	if s.running[name] == nil {
		s.ts.Fatalf("nothing was started as %q", name)
	}
	return s.running[name]
}

func (s *story) pattern(text string) *regexp.Regexp {
	pattern, err := regexp.Compile("(?m)" + text)
	s.ts.Check(err)
	return pattern
}

func (s *story) number(text string) int {
	n, err := strconv.Atoi(text)
	s.ts.Check(err)
	return n
}

func (s *story) write(name, text string) {
	s.ts.Check(os.WriteFile(s.ts.MkAbs(name), []byte(text), 0o600))
}
