package main

import (
	"bufio"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
)

// startOn starts a program whose output or errors go to a pipe, and returns the pipe's ends.
func (u user) startOn(pipeErrors bool, args ...string) (p *process, r, w *os.File) {
	r, w, err := os.Pipe()
	must(u.t, err)
	u.cleanup(func() { r.Close(); w.Close() })
	return u.startWith(func(cmd *exec.Cmd) {
		if pipeErrors {
			cmd.Stderr = w
		} else {
			cmd.Stdout = w
		}
	}, "piped", args...), r, w
}

func TestTheLogsReaderCannotStopARelay(t *testing.T) {
	t.Parallel()
	for _, stalls := range []bool{false, true} {
		u := newUser(t)
		relay, r, w := u.startOn(true, slices.Concat([]string{"weir", "up"}, onFreePort)...)
		for lines := bufio.NewScanner(r); lines.Scan(); {
			if listensOn.Match(lines.Bytes()) {
				break
			}
		}
		if stalls {
			go w.Write(make([]byte, 1<<20)) //nolint:errcheck // it fills the pipe, until that is closed
		} else {
			r.Close()
		}
		u.run("weir", "ban", "192.0.2.7")
		u.run("weir", "unban", "192.0.2.7")
		must(t, relay.cmd.Process.Signal(syscall.SIGTERM))
		relay.finish(0)
	}
}

func TestSubEndsWithItsReader(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.up()
	sub, r, _ := u.startOn(false, "weir", "sub", "quake")
	sub.await(subscribed)
	r.Close()
	must(t, os.WriteFile(filepath.Join(u.dir, "event"), []byte(`{"mag":5}`), 0o600))
	u.run("weir", "pub", "quake", "event")
	sub.finish(-1)
}

func TestAHangupDuringStartUpReloadsLater(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	// The relay starts no further than its policy, until that has been written.
	path := filepath.Join(u.dir, "site.toml")
	must(t, syscall.Mkfifo(path, 0o600))
	relay := u.start("relay", slices.Concat([]string{"weir", "up", "--policy", path}, onFreePort)...)
	policy, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	must(t, relay.cmd.Process.Signal(syscall.SIGHUP))
	must(t, os.Remove(path))
	must(t, os.WriteFile(path, nil, 0o600))
	must(t, policy.Close())
	relay.await(regexp.MustCompile(`(?s)ready.*reloaded the policy`))
}

func TestRootStaysRootForWhatTheOwnerCannotReach(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give files away")
	}
	t.Parallel()
	for _, private := range []string{"site.toml", "recording", ".weir/settings.toml"} {
		u := newUser(t)
		u.run("weir", "init")
		must(t, os.Chmod(filepath.Dir(u.dir), 0o711))
		must(t, os.WriteFile(filepath.Join(u.dir, "site.toml"), nil, 0o600))
		must(t, os.Mkdir(filepath.Join(u.dir, "recording"), 0o700))
		u.run("chown", "-R", "7460:7460", ".weir", "site.toml", "recording")
		u.run("chown", "0:0", private)
		relay, _ := u.up("--policy", "site.toml", "--record", "recording")
		must(t, relay.cmd.Process.Signal(syscall.SIGHUP))
		relay.await(regexp.MustCompile(`(?s)running as root.*` + private + `.*reloaded the policy`))
	}
}

func TestRootLeavesAHomeToItsOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give files away")
	}
	t.Parallel()
	const owner = 7460
	// A relay becomes an owner who can reach the home, so that even a kill leaves nothing of root's.
	for end, mode := range map[syscall.Signal]fs.FileMode{syscall.SIGKILL: 0o711, syscall.SIGTERM: 0o700} {
		u := newUser(t)
		home := filepath.Join(u.dir, ".weir")
		must(t, os.Chmod(filepath.Dir(u.dir), mode))
		must(t, os.Mkdir(home, 0o700))
		must(t, os.Chown(home, owner, owner))
		must(t, os.WriteFile(filepath.Join(u.dir, "site.toml"), []byte("[[type]]\nname = 'quake'\nretain = '1h'"), 0o644))
		must(t, os.WriteFile(filepath.Join(u.dir, "event"), []byte(`{"mag":5}`), 0o600))
		relay, _ := u.up("--policy", "site.toml", "--record", filepath.Join(home, "recording"))
		u.run("weir", "pub", "quake", "event")
		u.run("weir", "sub", "quake", "--durable", "pager", "--since", "1h", "--count", "1")
		u.run("weir", "issue", "sensor", "--out", filepath.Join(home, "sensor"))
		u.run("weir", "rotate", "root")
		must(t, relay.cmd.Process.Signal(end))
		<-relay.exited
		u.run("weir", "backup", "--out", filepath.Join(home, "weir.age"))

		must(t, filepath.Walk(home, func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Sys().(*syscall.Stat_t).Uid != owner {
				t.Errorf("after %v, %s is root's", end, path)
			}
			return err
		}))
	}
}
