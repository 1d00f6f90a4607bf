package main

import (
	"context"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/internal/textfile"
)

const proxyTokenVariable = "WEIR_PROXY_TOKEN"

// A proxyRun is one run of `weir proxy`.
type proxyRun struct {
	*globals
	listen, tokenFile string
	advertise         []string
	timeout           duration
}

func proxyCommand(g *globals) *cobra.Command {
	s := &proxyRun{globals: g, timeout: duration(callTimeout)}
	cmd := &cobra.Command{
		Use:   "proxy",
		Short: "Let local programs publish and subscribe over HTTP",
		Long: `Serve HTTP on this machine, and sign and verify events as this home.

  POST /events/TYPE            JSON objects: one, an array, or one a line
  POST /events                 CloudEvents, each under its own type
  GET  /events/TYPE?filter=F   Server-Sent Events; resumes by Last-Event-ID
  POST /groups/NAME/take       a job of a worker group, with ?type=TYPE
  POST /jobs/JOB/ack           ends that job; also fail, release and extend

A GET also takes since=TIME, and spam=mark, drop or all, as weir sub does.

Each request needs the header "Authorization: Bearer TOKEN". The token is in
--token-file, else in $WEIR_PROXY_TOKEN, else in proxy.token in the home, which
is made on first use. A line starting "ready" says that the proxy serves.`,
		Example: `  weir proxy
  weir proxy --listen unix:weir.sock --token-file token.txt
  weir proxy --advertise "quake: net = 'ak'"`,
		RunE: func(*cobra.Command, []string) error { return s.run(untilSignal()) },
	}
	cmd.Flags().StringVar(&s.listen, "listen", "127.0.0.1:7462", "the `ADDRESS` to serve: a loopback HOST:PORT, or unix:PATH")
	cmd.Flags().StringVar(&s.tokenFile, "token-file", "", "the `FILE` with the token that callers must show")
	cmd.Flags().StringArrayVar(&s.advertise, "advertise", nil, "promise that the events match this `FILTER`, or 'TYPE: FILTER' for one type; may be repeated (default the credential's grant)")
	cmd.Flags().Var(&s.timeout, "timeout", "give up on the relay after this long without progress, at the start and in each request")
	g.registerOIDC(cmd, &s.timeout)
	return cmd
}

func (s *proxyRun) run(ctx context.Context) error {
	address, err := proxy.ParseAddress(s.listen)
	if err != nil {
		return badInputf("--listen %w", err)
	}
	if s.timeout <= 0 {
		return badInputf("a request cannot wait for ever; give a --timeout such as 10s")
	}
	cfg := proxy.Config{Timeout: time.Duration(s.timeout)}
	if cfg.Advertise, err = proxy.ParseAdvertisements(s.advertise); err != nil {
		return badInputf("--advertise: %w", err)
	}
	if cfg.Client, err = s.clientConfig(); err != nil {
		return err
	}
	cfg.Client.Notify = new(retryNotes).notify
	text, origin, err := s.readToken()
	if err != nil {
		return err
	}
	if cfg.Token, err = proxy.ParseToken(text); err != nil {
		return badInputf("%s: %w", origin, err)
	}
	ln, err := address.Listen()
	if err != nil {
		return err
	}
	defer ln.Close()
	dialling, cancel := s.timeout.bound(ctx)
	defer cancel()
	p, err := proxy.Dial(dialling, cfg)
	if err != nil {
		return s.timeout.explain(err)
	}
	note("ready on %s as %q, with the token in %s", proxyURL(ln.Addr()), cfg.Client.Identity.Credential.Name(), origin)
	return p.Serve(ctx, ln)
}

func (s *proxyRun) readToken() (text, origin string, _ error) {
	path := s.tokenFile
	if path == "" {
		if text := os.Getenv(proxyTokenVariable); text != "" {
			return text, "$" + proxyTokenVariable, nil
		}
		h, err := s.openHome()
		if err != nil {
			return "", "", err
		}
		if path, err = h.ProxyTokenFile(); err != nil {
			return "", "", err
		}
	}
	text, err := textfile.ReadFile(path, 4096)
	if err != nil {
		return "", "", badInputf("cannot read the token: %w", err)
	}
	return text, path, nil
}

func proxyURL(a net.Addr) string {
	if a.Network() == "unix" {
		return "unix:" + a.String()
	}
	return "http://" + a.String()
}
