package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

var (
	proxyReady  = regexp.MustCompile(`(?m)^ready on (\S+)`)
	pythonBlock = regexp.MustCompile("(?ms)^```python\n(.*?)^```")
)

func userWithRelay(t *testing.T, programs ...string) user {
	t.Parallel()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(err)
		}
	}
	u := newUser(t)
	must(t, os.WriteFile(filepath.Join(u.dir, "policy.toml"), []byte("[[type]]\nname = 'quake'\nretain = '1h'\n"), 0o600))
	u.up("--policy", "policy.toml")
	return u
}

// TestProxyGuide runs the examples as they are written, but for the port.
func TestProxyGuide(t *testing.T) {
	u := userWithRelay(t, "curl", "python3")
	must(t, os.CopyFS(filepath.Join(u.dir, "examples"), os.DirFS("../../examples")))
	proxy := u.start("proxy", "weir", "proxy", "--listen", "127.0.0.1:0")
	url := proxy.await(proxyReady)[1]
	guide := strings.ReplaceAll(read(t, "../../docs/proxy.md"), "http://127.0.0.1:7462", url)
	blocks := shellBlock.FindAllStringSubmatch(guide, -1)

	u.run("sh", "-ec", blocks[1][1])
	curl := u.start("curl", "sh", "-c", "exec "+blocks[2][1])
	await(t, regexp.MustCompile("event: ready"), curl.stdout)
	if answers := u.run("sh", "-ec", blocks[3][1]); strings.Count(answers, `"refused":0,"unconfirmed":0}`) != 3 {
		t.Errorf("curl was answered:\n%s", answers)
	}
	await(t, regexp.MustCompile(`"name":"operator".*Test Ridge`), curl.stdout)

	python := u.start("python", "python3", "-c", pythonBlock.FindStringSubmatch(guide)[1])
	await(t, regexp.MustCompile(`(?s)'accepted': 1.*Test Ridge.*Python Ridge`), python.stdout)
	must(t, proxy.cmd.Process.Signal(syscall.SIGTERM))
	proxy.finish(0)
	curl.finish(0)
	u.run("sh", "-c", `echo '{"mag": 7, "place": "Meanwhile"}' | weir pub quake`)
	u.start("again", "weir", "proxy", "--listen", strings.TrimPrefix(url, "http://")).await(proxyReady)
	await(t, regexp.MustCompile(`Python Ridge.*\nerror.*\nready.*\nmessage.*Meanwhile`), python.stdout)
}

func TestProxyTokensAndAddresses(t *testing.T) {
	u := userWithRelay(t, "curl")
	fails := func(status int, why, command string) {
		p := u.start("failing", "sh", "-c", "exec env "+command)
		p.finish(status)
		p.await(regexp.MustCompile(why))
	}
	fails(exitUsage, "not on loopback", "weir proxy --listen 192.0.2.1:7462")
	fails(exitUsage, "WEIR_PROXY_TOKEN: a token is 16", "WEIR_PROXY_TOKEN=short weir proxy --listen unix:s")
	fails(exitUsage, "cannot read the token", "weir proxy --listen unix:s --token-file missing")

	const inFile, inEnvironment = "the-token-in-the-file", "the-token-in-the-environment"
	must(t, os.WriteFile(filepath.Join(u.dir, "token"), []byte("\ufeff"+inFile+"\r\n"), 0o600))
	for token, flags := range map[string]string{inFile: "--token-file token", inEnvironment: ""} {
		u.start(token, "sh", "-c", "WEIR_PROXY_TOKEN="+inEnvironment+" exec weir proxy --listen unix:"+token+" "+flags).await(proxyReady)
		u.run("curl", "-f", "--unix-socket", token, "-H", "Authorization: Bearer "+token, "http://any.example/events/quake", "-d", "{}")
	}

	u.start("made", "weir", "proxy", "--listen", "unix:made.sock").await(proxyReady)
	must(t, os.Chmod(filepath.Join(u.dir, ".weir/proxy.token"), 0o644))
	fails(exitFailed, "other users may have read", "weir proxy --listen unix:s")
}
