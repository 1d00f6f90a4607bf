package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// follow types the commands under a heading of a guide. It returns the
// address of the relay, if they start one.
func (u user) follow(t *testing.T, guide, heading string) (address string) {
	_, section, _ := strings.Cut(read(t, "../../docs/guides/"+guide), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := shellBlock.FindAllStringSubmatch(section, -1)
	if len(blocks) == 0 {
		t.Fatalf("the page has no commands under %q", heading)
	}
	for _, block := range blocks {
		for line := range strings.Lines(block[1]) {
			t.Log(line)
			// The page's removable drive is a folder here.
			line = strings.TrimSpace(strings.ReplaceAll(line, "/media/usb", "usb"))
			if strings.HasPrefix(line, "weir relay") {
				address = u.start("relay", "sh", "-c", "exec "+line+" "+strings.Join(onFreePort, " ")).await(listensOn)[1]
			} else {
				u.run("sh", "-c", line)
			}
		}
	}
	return address
}

// publish sends an event, which must be refused for the reason, or accepted if that is "".
func (u user) publish(home, address, reason string) {
	p := u.start("pub", "sh", "-c", `echo '{"mag": 5}' | weir pub quake --home `+home+" --relay "+address)
	if reason == "" {
		p.finish(0)
		return
	}
	p.finish(exitRefused)
	p.await(regexp.MustCompile(reason + ": "))
}

func TestStolenIssuerSteps(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	_, address := u.up("--root-out", "usb/weir-root-2")
	u.run("weir", "enroll", u.run("weir", "invite", "enrolled", "--publish", "quake"), "--home", "enrolled")
	u.run("weir", "issue", "issued", "--out", "issued", "--publish", "quake")
	u.run("cp", "-R", ".weir", "stolen")
	u.run("weir", "issue", "forged", "--home", "stolen", "--out", "forged", "--publish", "quake")
	u.publish("forged", address, "")

	u.follow(t, "access.md", "A stolen issuer key")
	u.publish("forged", address, "revoked")
	u.publish("stolen", address, "revoked")
	u.publish("enrolled", address, "")
	u.publish("issued", address, "")
	u.publish(".weir", address, "")
}

func TestBackupAndRestoreSteps(t *testing.T) {
	t.Parallel()
	old, fresh := newUser(t), newUser(t)
	relay, _ := old.up()
	for _, name := range []string{"kept", "revoked"} {
		old.run("weir", "enroll", old.run("weir", "invite", name, "--publish", "quake"), "--home", name)
	}
	old.run("weir", "revoke", "revoked")
	tokens := map[string]string{}
	for name, uses := range map[string]string{"spent": "1", "shared": "2", "cancelled": "1"} {
		tokens[name] = old.run("weir", "invite", name, "--publish", "quake", "--uses", uses)
	}
	must(t, os.Mkdir(filepath.Join(old.dir, "usb"), 0o700))
	old.follow(t, "operate.md", "Backup")
	for _, name := range []string{"spent", "shared"} {
		old.run("weir", "enroll", tokens[name], "--home", name)
	}
	old.run("weir", "invites", "cancel", "cancelled")
	lost := old.run("weir", "invite", "lost")
	must(t, relay.cmd.Process.Kill())

	must(t, os.Rename(filepath.Join(old.dir, "usb"), filepath.Join(fresh.dir, "usb")))
	address := fresh.follow(t, "operate.md", "Restore")
	old.publish("kept", address, "")
	old.publish("revoked", address, "revoked")
	old.publish("spent", address, "")
	for name, token := range tokens {
		old.start(name, "weir", "enroll", token, "--home", name+"-again", "--relay", address).expect(exitRefused, "restored from a backup")
	}
	old.run("weir", "enroll", fresh.run("weir", "invite", "new"), "--home", "new", "--relay", address)
	old.start("lost", "weir", "enroll", lost, "--home", "lost", "--relay", address).finish(exitRefused)
	if audit := fresh.run("weir", "audit"); !strings.Contains(audit, "revoke") {
		t.Errorf("the audit log lost the revocation:\n%s", audit)
	}
}
