package console_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

// buildWeir starts to build the real command, and returns a function that waits for its path.
func buildWeir(t *testing.T) func(*testing.T) string {
	path, output := filepath.Join(t.TempDir(), "weir"), new(strings.Builder)
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "../../../cmd/weir")
	build.Stderr = output
	tb.Check(t, build.Start())
	wait := sync.OnceValue(build.Wait)
	t.Cleanup(func() { _ = wait() }) // a test that needs the command reports a failure
	return func(t *testing.T) string {
		if err := wait(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return path
	}
}

// A terminal is where an admin runs weir. It knows of nothing but a home and a relay's client port.
type terminal struct {
	t                 *testing.T
	weir, home, relay string
}

func newTerminal(v visit, weir string, at *tb.Bed) terminal {
	conn, err := at.Network.Dial(v.t.Context(), "")
	tb.Check(v.t, err)
	defer conn.Close()
	return terminal{v.t, weir, tb.MakeHome(v.t, v.s.admin), conn.RemoteAddr().String()}
}

// run returns standard output, once the command has ended with a status and has said some texts.
func (m terminal) run(input string, status int, command string, texts ...string) string {
	m.t.Helper()
	cmd, said := exec.CommandContext(tb.Context(m.t), m.weir, strings.Fields(command)...), new(strings.Builder)
	cmd.Env = append(os.Environ(), "WEIR_HOME="+m.home, "WEIR_RELAY="+m.relay)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), said
	out, err := cmd.Output()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		tb.Check(m.t, err)
	}
	m.t.Logf("weir %s\n%s", command, said)
	if got := cmd.ProcessState.ExitCode(); got != status {
		m.t.Fatalf("the exit status is %d, want %d", got, status)
	}
	for _, text := range texts {
		if !strings.Contains(said.String(), text) {
			m.t.Errorf("weir does not say %q", text)
		}
	}
	return strings.TrimSpace(string(out))
}
