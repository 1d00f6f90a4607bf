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

func userWith(t *testing.T, programs ...string) user {
	t.Parallel()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(err)
		}
	}
	return newUser(t)
}

// TestProxyGuide runs the guide's examples for the proxy as they are written, but for the port.
func TestProxyGuide(t *testing.T) {
	u := userWith(t, "curl", "python3")
	guide := read(t, "../../docs/guides/web.md")
	u.run("sh", "-ec", shellBlock.FindStringSubmatch(guide)[1])
	u.up("--policy", "policy.toml")
	proxy := u.start("proxy", "weir", "proxy", "--listen", "127.0.0.1:0")
	url := proxy.await(proxyReady)[1]
	guide = strings.ReplaceAll(guide, "http://127.0.0.1:7462", url)

	answers := u.run("sh", "-ec", shellBlock.FindAllStringSubmatch(guide, -1)[3][1])
	if !regexp.MustCompile(`(?s)"accepted":1,.*"station":"perth".*"complete":true`).MatchString(answers) {
		t.Errorf("curl was answered:\n%s", answers)
	}
	curl := u.start("curl", "curl", "-sN", "-H", "@auth.txt", url+"/events/gauge?since=1h")
	await(t, regexp.MustCompile(`"name":"operator".*perth`), curl.stdout)

	python := u.start("python", "python3", "-c", pythonBlock.FindStringSubmatch(guide)[1])
	await(t, regexp.MustCompile(`message.*perth`), python.stdout)
	must(t, proxy.cmd.Process.Signal(syscall.SIGTERM))
	proxy.finish(0)
	curl.finish(0)
	u.run("sh", "-c", `echo '{"station": "Meanwhile", "level": 7}' | weir pub gauge`)
	u.start("again", "weir", "proxy", "--listen", strings.TrimPrefix(url, "http://")).await(proxyReady)
	await(t, regexp.MustCompile(`perth.*\nerror.*\nready.*\nmessage.*Meanwhile`), python.stdout)
}

func TestProxyTokensAndAddresses(t *testing.T) {
	u := userWith(t, "curl")
	u.up()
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
