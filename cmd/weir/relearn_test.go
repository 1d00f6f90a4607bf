package main

import (
	"regexp"
	"syscall"
	"testing"
)

func TestARestoredRelayRelearnsFromANeighbourThatHasRestarted(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	site, branch := &member{home: "site", operator: "site", address: reserve(t, 61)}, &member{home: "branch", operator: "site", address: reserve(t, 62)}
	u.run("weir", "init", "--home", "site")
	u.run("weir", "issue", "branch", "--home", "site", "--role", "relay", "--out", "branch")
	for _, name := range []string{"early", "late", "banned"} {
		u.run("weir", "issue", name, "--home", "site", "--publish", "quake", "--out", name)
	}
	u.run("weir", "init", "--home", "partner")
	u.write("partner.pem", u.run("weir", "trust", "export", "--home", "partner"))
	u.write("tide.json", `{"title": "tide", "type": "object"}`)
	u.serve(site)
	u.serve(branch, "--peer", site.address)
	u.manage(site, "revoke", "early")
	u.manage(site, "type", "create", "tide.json")
	u.manage(site, "backup", "--out", "site.age")

	u.manage(site, "ban", "banned")
	u.manage(site, "revoke", "late")
	u.manage(site, "trust", "add", "partner.pem", "--types", "quake", "--name", "coastguard")
	u.manage(site, "type", "update", "tide", "--description", "Ebb and flow")
	wantShown := func(m *member, text string, args ...string) {
		await(t, regexp.MustCompile(text), func() string { return u.manage(m, args...) })
	}
	wantShown(branch, "coastguard", "trust", "list")
	wantShown(branch, "Ebb and flow", "type", "list")
	for _, m := range []*member{site, branch} {
		must(t, m.cmd.Process.Signal(syscall.SIGTERM))
		m.finish(0)
	}

	u.start("restore", "weir", "restore", "site.age", "--home", "restored").expect(0, "is cancelled")
	site.home = "restored"
	u.serve(site)
	u.serve(branch, "--peer", site.address)
	wantShown(site, "ban .*relearned", "audit")
	wantShown(site, "coastguard", "trust", "list")
	wantShown(site, "Ebb and flow", "type", "list")
	wantShown(branch, "coastguard", "trust", "list")
	u.publish("late", site.address, "revoked")
	u.publish("banned", site.address, "listed")
}
