package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weir-relay/weir/cmd/weir/demo"
	"github.com/weir-relay/weir/internal/async"
)

const (
	relays = 5
	retain = "1h"
)

// A mesh is relay processes in a ring. The first has the issuer's key, and the others ask its blacklist.
type mesh struct {
	org       *demo.Organisation
	binary    string
	nodes     []demo.Node
	mqtt      []string // each relay's address for devices
	homes     []string
	processes []*exec.Cmd
	reloads   int
}

func (m *mesh) start(ctx context.Context, binary string) (err error) {
	ports, err := freePorts(4 * relays)
	if err != nil {
		return err
	}
	m.mqtt = ports[3*relays:]
	for i := range relays {
		m.nodes = append(m.nodes, demo.Node{Name: string(rune('a' + i)), Address: ports[3*i], HTTP: ports[3*i+1], DNS: ports[3*i+2]})
	}
	if m.org, err = demo.NewOrganisation(); err != nil {
		return err
	}
	if binary == "" {
		binary = filepath.Join(m.org.Dir, "weir")
		if out, err := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", binary, "./cmd/weir").CombinedOutput(); err != nil {
			return fmt.Errorf("building weir: %w: %s; run this in the bench folder, or give --weir", err, out)
		}
	}
	m.binary = binary
	ctx, cancel := context.WithTimeout(ctx, relays*stepTimeout)
	defer cancel()
	for i := range m.nodes {
		if err := m.launch(ctx, i); err != nil {
			return fmt.Errorf("starting the relay %s: %w", m.nodes[i].Name, err)
		}
	}
	return m.org.AwaitMesh(ctx, m.nodes)
}

// freePorts chooses addresses in advance, since a ring's relays must know each other's.
func freePorts(n int) (addresses []string, _ error) {
	for range n {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer ln.Close()
		addresses = append(addresses, ln.Addr().String())
	}
	return addresses, nil
}

func (m *mesh) file(i int, ext string) string { return filepath.Join(m.org.Dir, m.nodes[i].Name+ext) }

func (m *mesh) launch(ctx context.Context, i int) (err error) {
	node, dir := m.nodes[i], m.org.Operator
	if i > 0 {
		dir, err = m.org.RelayHome(node.Name)
	}
	m.homes = append(m.homes, dir)
	if err := errors.Join(err, m.writePolicy(i)); err != nil {
		return err
	}
	log, err := os.Create(m.file(i, ".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(m.binary, "relay", "--json", "--home", dir, "--age-identity", m.org.AgeIdentity, "--policy", m.file(i, ".toml"),
		"--listen", node.Address, "--http", node.HTTP, "--dns", node.DNS, "--mqtt", m.mqtt[i], "--peer", m.nodes[(i+1)%relays].Address)
	cmd.Stderr, cmd.Env = log, append(os.Environ(), "GOGC=100", "GOMEMLIMIT=off") // as scrape assumes
	if err := cmd.Start(); err != nil {
		return err
	}
	m.processes = append(m.processes, cmd)
	for {
		text, err := os.ReadFile(log.Name())
		if err != nil || bytes.Contains(text, []byte("ready")) {
			return err
		}
		if !async.Sleep(ctx, 20*time.Millisecond) {
			return fmt.Errorf("%w; it printed: %s", ctx.Err(), text)
		}
	}
}

// command runs weir as the operator, at the relay i, and returns what it printed.
func (m *mesh) command(ctx context.Context, i int, input string, args ...string) ([]byte, error) {
	common := []string{"--home", m.org.Operator, "--age-identity", m.org.AgeIdentity, "--relay", m.nodes[i].Address, "--timeout", stepTimeout.String()}
	cmd := exec.CommandContext(ctx, m.binary, slices.Concat(args, common)...)
	var messages bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &messages
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("weir %s %s at the relay %s: %w: %s", args[0], args[1], m.nodes[i].Name, err, &messages)
	}
	return out, nil
}

// writePolicy writes one that differs from the relay's last.
func (m *mesh) writePolicy(i int) error {
	zoneServer := m.nodes[0].DNS
	if i == 0 {
		zoneServer = ""
	}
	text := fmt.Sprintf("%s\n[blackhole]\nmax_share = 0.8%d\n", demo.Policy(zoneServer, retain), m.reloads%7)
	for _, name := range []string{orderType, noticeType} {
		text += fmt.Sprintf("\n[[type]]\nname = %q\nretain = %q\n", name, retain)
	}
	return os.WriteFile(m.file(i, ".toml"), []byte(text), 0o600)
}

func (m *mesh) reload(ctx context.Context) error {
	for async.Sleep(ctx, reloadEvery) {
		m.reloads++
		i := m.reloads % relays
		if err := errors.Join(m.writePolicy(i), m.processes[i].Process.Signal(syscall.SIGHUP)); err != nil {
			return err
		}
	}
	return nil
}

// stop fails if a relay does not drain cleanly, or if its log shows trouble.
func (m *mesh) stop() (err error) {
	if m.org == nil {
		return nil
	}
	err = m.reviewLogs()
	for _, p := range m.processes {
		_ = p.Process.Signal(syscall.SIGTERM) // Wait tells if it had died
	}
	for i, p := range m.processes {
		stuck := time.AfterFunc(stepTimeout, func() { _ = p.Process.Kill() })
		if failure := p.Wait(); failure != nil {
			text, _ := os.ReadFile(m.file(i, ".log"))
			err = errors.Join(err, fmt.Errorf("the relay %s: %w; its log ends:\n%s", m.nodes[i].Name, failure, text[max(0, len(text)-4000):]))
		}
		stuck.Stop()
	}
	return errors.Join(err, m.org.Close())
}

// reviewLogs counts the lines of each kind. An error, a missing reload, or suspicion of an honest publisher is a fault.
func (m *mesh) reviewLogs() (err error) {
	counts := map[string]int{}
	for i := range m.processes {
		text, readErr := os.ReadFile(m.file(i, ".log"))
		err = errors.Join(err, readErr)
		for line := range bytes.Lines(text) {
			var entry struct{ Level, Msg, Reason, Code, Name string }
			if json.Unmarshal(line, &entry) != nil {
				continue
			}
			kind := strings.TrimSpace(entry.Level + " " + entry.Msg + " " + entry.Reason + entry.Code)
			counts[kind]++
			accuses := entry.Msg == "verdict" || entry.Msg == "advice"
			role, _, _ := strings.Cut(entry.Name, "-")
			if entry.Level == "ERROR" && counts[kind] == 1 || accuses && slices.Contains([]string{"courier", "meter", "till"}, role) {
				err = errors.Join(err, fmt.Errorf("the relay %s logged %s", m.nodes[i].Name, bytes.TrimSpace(line)))
			}
		}
	}
	fmt.Println("\nThe relays logged:")
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		fmt.Printf("%7d  %.90s\n", counts[kind], kind)
	}
	// The last signal may still be on its way.
	if done := counts["INFO reloaded the policy"]; done < m.reloads-1 {
		err = errors.Join(err, fmt.Errorf("the relays logged %d of %d reloads", done, m.reloads))
	}
	return err
}
