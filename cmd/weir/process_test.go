package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// patience is how long a test waits for something that should come.
const patience = time.Minute

var (
	onFreePort = []string{"--listen", "127.0.0.1:0", "--http", "off", "--dns", "off"}
	subscribed = regexp.MustCompile(`(?m)^subscribed`)
)

func TestMain(m *testing.M) {
	os.Setenv("GORACE", "atexit_sleep_ms=0") // or each of many short runs lingers for a second
	testscript.Main(m, map[string]func(){"weir": main, "nats-server": runNATS, "group-worker": runWorker})
}

// A failer is a test or a script.
type failer interface {
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func read(t failer, path string) string {
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// await looks until it sees a match, which it returns with its groups.
func await(t failer, pattern *regexp.Regexp, look func() string) []string {
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		text := look()
		if match := pattern.FindStringSubmatch(text); match != nil {
			return match
		}
		if time.Now().After(deadline) {
			t.Fatalf("no match for %#q in:\n%.4000s", pattern, text)
		}
	}
}

// A user runs programs in a scratch folder, which also holds their homes and keys.
type user struct {
	t       failer
	dir     string
	cleanup func(func())
}

func newUser(t *testing.T) user { return user{t, t.TempDir(), t.Cleanup} }

func (u user) env() []string {
	env := []string{"HOME=" + u.dir, "XDG_CONFIG_HOME=" + filepath.Join(u.dir, "config")}
	for _, name := range []string{"PATH", "GORACE", "GOCOVERDIR"} {
		env = append(env, name+"="+os.Getenv(name))
	}
	return env
}

// A process runs in the background, and prints to the files NAME.out and NAME.err.
type process struct {
	t      failer
	path   string
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	exited chan struct{}
}

func (u user) start(name string, args ...string) *process {
	return u.startWith(func(*exec.Cmd) {}, name, args...)
}

func (u user) startWith(adjust func(*exec.Cmd), name string, args ...string) *process {
	p := &process{t: u.t, path: filepath.Join(u.dir, name), cmd: exec.Command(args[0], args[1:]...), exited: make(chan struct{})}
	stdout, err := os.Create(p.path + ".out")
	must(u.t, err)
	defer stdout.Close()
	stderr, err := os.Create(p.path + ".err")
	must(u.t, err)
	defer stderr.Close()
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = u.dir, u.env(), stdout, stderr
	adjust(p.cmd)
	p.stdin, err = p.cmd.StdinPipe()
	must(u.t, err)
	must(u.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // finish reads the status
		close(p.exited)
	}()
	u.cleanup(func() {
		_ = p.cmd.Process.Kill() // it may have exited
		<-p.exited
	})
	return p
}

// run fails unless the program succeeds, and returns its output.
func (u user) run(args ...string) string {
	p := u.start("run", args...)
	p.stdin.Close()
	p.finish(0)
	return p.stdout()
}

func (p *process) stdout() string { return read(p.t, p.path+".out") }
func (p *process) stderr() string { return read(p.t, p.path+".err") }

// await waits for a match on standard error, for as long as one can still come.
func (p *process) await(pattern *regexp.Regexp) []string {
	return await(p.t, pattern, func() string {
		select {
		case <-p.exited:
			if !pattern.MatchString(p.stderr()) {
				p.t.Fatalf("no match for %#q: %v", pattern, p)
			}
		default:
		}
		return p.stderr()
	})
}

// finish waits for the process to exit with the given status.
func (p *process) finish(status int) {
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("still running: %v", p)
	}
	if p.cmd.ProcessState.ExitCode() != status {
		p.t.Fatalf("%v, want %d: %v", p.cmd.ProcessState, status, p)
	}
}

func (p *process) String() string { return fmt.Sprintf("%q printed:\n%s", p.cmd.Args, p.stderr()) }

// up starts the default home's relay, and returns it with its address.
func (u user) up(flags ...string) (*process, string) {
	relay := u.start("relay", slices.Concat([]string{"weir", "up"}, onFreePort, flags)...)
	return relay, relay.await(listensOn)[1]
}
