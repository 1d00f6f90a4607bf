package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/bench/internal/usage"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
)

// A server is this program run again as a relay or as nats-server. It prints its
// address, answers each line of its input with a figure, and ends with its input.
type server struct {
	address string
	cmd     *exec.Cmd
	in      io.WriteCloser
	out     *bufio.Reader
}

func (b *bench) start(kind string, args ...string) (s *server, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	s = &server{cmd: exec.Command(self, append([]string{"--serve", kind, "--profiles", b.profiles, b.org.Dir}, args...)...)}
	s.cmd.Stderr = os.Stderr
	if s.in, err = s.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := s.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	s.out = bufio.NewReader(out)
	if _, err := fmt.Fscanln(s.out, &s.address); err != nil {
		return nil, errors.Join(fmt.Errorf("the %s server did not start", kind), s.stop())
	}
	return s, nil
}

// ask returns the server's "cpu" time in nanoseconds or its "memory" or that one's "peak" in bytes.
func (s *server) ask(what string) (figure float64, err error) {
	if _, err = fmt.Fprintln(s.in, what); err == nil {
		_, err = fmt.Fscanln(s.out, &figure)
	}
	return figure, err
}

// rise returns by how much a figure of the server grows while work runs.
func (s *server) rise(what string, work func() error) (float64, error) {
	before, err := s.ask(what)
	if err == nil {
		err = work()
	}
	if err != nil {
		return 0, err
	}
	after, err := s.ask(what)
	return after - before, err
}

func (s *server) stop() error {
	s.in.Close()
	return s.cmd.Wait()
}

// kill ends the server with no chance to tidy up.
func (s *server) kill() error {
	err := s.cmd.Process.Kill()
	_ = s.cmd.Wait() // which reports the signal
	return err
}

// against makes a trial that has a new server to itself.
func (b *bench) against(kind string, run func(*server) ([]float64, error)) trial {
	return func() ([]float64, error) {
		s, err := b.start(kind)
		if err != nil {
			return nil, err
		}
		var figures []float64
		err = profile(b.profiles, kind+"-clients", func() (err error) {
			figures, err = run(s)
			return err
		})
		return figures, errors.Join(err, s.stop())
	}
}

func profile(dir, name string, work func() error) error {
	if dir == "" {
		return work()
	}
	f, err := os.Create(filepath.Join(dir, name+".prof"))
	if err != nil {
		return err
	}
	defer f.Close()
	if err := pprof.StartCPUProfile(f); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	runtime.SetMutexProfileFraction(1)
	err = work()
	for _, kind := range []string{"mutex", "allocs"} {
		var saved bytes.Buffer
		err = errors.Join(err, pprof.Lookup(kind).WriteTo(&saved, 0))
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name+"."+kind), saved.Bytes(), 0o600))
	}
	return err
}

// runServer takes the organisation's folder, and then a relay's peers or retained types.
func runServer(kind string, args []string, profiles string) error {
	return profile(profiles, kind+"-server", func() error {
		switch kind {
		case "nats":
			return serveNATS(args[0], natsserver.Options{})
		case jetStream:
			return serveNATS(args[0], natsserver.Options{JetStream: true, StoreDir: filepath.Join(args[0], jetStream)})
		case clusterNode:
			return serveNode(args[0], args[1], args[2])
		case clusterProcess:
			return serveProcess(args[0], args[1])
		case retaining:
			return serveWeir(filepath.Join(args[0], "operator"), retainingPolicy, nil)
		case keeping:
			return serveWeir(filepath.Join(args[0], "operator"), keepingPolicy, nil)
		case retainingNamed:
			return serveWeir(filepath.Join(args[0], "operator"), policyRetaining(args[1:]), nil)
		case typeRegistry:
			return serveWeir(filepath.Join(args[0], kind), registryPolicy, nil)
		case mqttRelay:
			return serveMQTT(args[0], args[1])
		case "weir":
			return serveWeir(filepath.Join(args[0], "operator"), usualPolicy, nil)
		default:
			return serveWeir(filepath.Join(args[0], kind), usualPolicy, args[1:])
		}
	})
}

// listedDomain is the one change to the default policy, for the refusal case.
const (
	listedDomain = "listed.example"
	usualPolicy  = `blacklist.deny = ["` + listedDomain + `"]`
)

func serveWeir(home, policyText string, peers []string) error {
	return serveRelay(relay.Config{Home: home, Peers: peers}, policyText)
}

func serveRelay(cfg relay.Config, policyText string) (err error) {
	if cfg.Policy, err = policies.Parse("bench", []byte(policyText)); err != nil {
		return err
	}
	cfg.Logger = slog.New(slog.NewTextHandler(io.Discard, nil))
	r, err := relay.New(cfg)
	if err != nil {
		return err
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var group errgroup.Group
	group.Go(func() error { return r.Serve(ctx, ln) })
	err = answer(ln.Addr())
	cancel()
	return errors.Join(err, group.Wait())
}

func answer(address net.Addr) error {
	fmt.Println(address)
	for questions := bufio.NewScanner(os.Stdin); questions.Scan(); {
		var (
			figure int64
			err    error
		)
		switch questions.Text() {
		case "cpu":
			figure = usage.CPU().Nanoseconds()
		case "memory":
			figure, err = residentMemory()
		case "peak":
			figure, err = peakMemory()
		default:
			err = fmt.Errorf("no figure is called %q", questions.Text())
		}
		if err != nil {
			return err
		}
		fmt.Println(figure)
	}
	return nil
}

func peakMemory() (int64, error) {
	text, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, fmt.Errorf("memory is measured only on Linux: %w", err)
	}
	var kib int64
	_, rest, _ := strings.Cut(string(text), "VmHWM:")
	_, err = fmt.Sscan(rest, &kib)
	return kib << 10, err
}

// residentMemory first collects garbage, as an idle server does within minutes.
func residentMemory() (int64, error) {
	for range 3 {
		debug.FreeOSMemory()
		time.Sleep(10 * time.Millisecond)
	}
	return residentMemoryOf("self")
}

func residentMemoryOf(process string) (int64, error) {
	text, err := os.ReadFile(filepath.Join("/proc", process, "statm"))
	if err != nil {
		return 0, fmt.Errorf("memory is measured only on Linux: %w", err)
	}
	var size, resident int64
	_, err = fmt.Sscan(string(text), &size, &resident)
	return resident * int64(os.Getpagesize()), err
}
