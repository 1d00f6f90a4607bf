package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	voi "github.com/oasisprotocol/curve25519-voi/primitives/ed25519"
)

// cliPasses is how often the trace is repeated for the sustained figure.
const cliPasses = 20

// cli times `weir pub` to `weir sub`, from the start of pub to the exit of sub. Its
// peer is one core that checks a signature for each event.
func (b *bench) cli() ([]row, error) {
	lines, err := b.traceEvents()
	if err != nil {
		return nil, err
	}
	weir := filepath.Join(b.org.Dir, "weir")
	build := exec.CommandContext(b.ctx, "go", "build", "-C", "..", "-o", weir, "./cmd/weir")
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building weir (run this from the bench folder): %w: %s", err, out)
	}
	party, err := b.org.saveHome(ordinary(true))
	if err != nil {
		return nil, err
	}
	pipe := func(input []byte) trial {
		return b.against("weir", func(s *server) ([]float64, error) {
			return b.pipe(input, weir, "--home", party, "--relay", s.address)
		})
	}
	check, err := b.checkSignatures(lines[:bytes.IndexByte(lines, '\n')])
	if err != nil {
		return nil, err
	}
	sides, err := b.alternate(b.rounds, pipe(bytes.Repeat(lines, cliPasses)), pipe(lines), check)
	if err != nil {
		return nil, err
	}
	checks := float64(time.Second) / sides[2][0]
	return []row{higherIsBetter("cli", "events/s", sides[0][0], checks), higherIsBetter("cli-one-pass", "events/s", sides[1][0], checks)}, nil
}

func (b *bench) checkSignatures(message []byte) (trial, error) {
	public, key, err := voi.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	expanded, err := voi.NewExpandedPublicKey(public)
	signature := voi.Sign(key, message)
	return b.timeEach(100, func(int) bool { return voi.VerifyExpanded(expanded, message, signature) }), err
}

func (b *bench) pipe(input []byte, weir string, flags ...string) ([]float64, error) {
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	inPath, outPath := filepath.Join(b.org.Dir, "in"), filepath.Join(b.org.Dir, "out")
	if err := os.WriteFile(inPath, input, 0o600); err != nil {
		return nil, err
	}
	out, err := os.Create(outPath)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	events := bytes.Count(input, []byte{'\n'})
	sub := exec.CommandContext(ctx, weir, append(flags, "sub", eventType, "distance > 0 OR distance IS NULL", "--count", strconv.Itoa(events))...)
	sub.Stdout = out
	notes, err := sub.StderrPipe()
	if err == nil {
		err = sub.Start()
	}
	if err != nil {
		return nil, err
	}
	if line, _ := bufio.NewReader(notes).ReadString('\n'); !strings.HasPrefix(line, "subscribed") {
		cancel()
		return nil, errors.Join(fmt.Errorf("weir sub: %s", line), sub.Wait())
	}
	start := time.Now()
	if said, err := exec.CommandContext(ctx, weir, append(flags, "pub", eventType, inPath)...).CombinedOutput(); err != nil {
		cancel()
		return nil, errors.Join(fmt.Errorf("weir pub: %s", said), sub.Wait())
	}
	if err := sub.Wait(); err != nil {
		return nil, fmt.Errorf("weir sub: %w", err)
	}
	perSecond := float64(events) / time.Since(start).Seconds()
	if output, err := os.ReadFile(outPath); err != nil || !bytes.Equal(output, input) {
		return nil, errors.Join(errors.New("what came out is not what went in"), err)
	}
	return []float64{perSecond}, nil
}

// traceEvents returns the events of the trace as compact JSON Lines.
func (b *bench) traceEvents() ([]byte, error) {
	if b.trace == "" {
		return madeUpFlights(), nil
	}
	f, err := os.Open(b.trace)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var in io.Reader = f
	if strings.HasSuffix(b.trace, ".gz") {
		if in, err = gzip.NewReader(f); err != nil {
			return nil, err
		}
	}
	var lines bytes.Buffer
	for dec := json.NewDecoder(in); dec.More() || lines.Len() == 0; lines.WriteByte('\n') {
		var record struct{ Event json.RawMessage }
		if err := dec.Decode(&record); err != nil {
			return nil, fmt.Errorf("%s: %w", b.trace, err)
		}
		if err := json.Compact(&lines, record.Event); err != nil {
			return nil, fmt.Errorf(`%s: a line has no "event": %w`, b.trace, err)
		}
	}
	return lines.Bytes(), nil
}

func madeUpFlights() (lines []byte) {
	r, ports := rand.New(rand.NewPCG(3, 3)), []string{"AAA", "BBB", "CCC", "DDD", "EEE"}
	for n := range 26000 {
		lines = fmt.Appendf(lines, `{"departed":%q,"flight":%d,"tailnum":"N%05d","origin":%q,"dest":%q,"dep_delay":%d,"arr_delay":%d,"air_time":%d,"distance":%d}`+"\n",
			time.Unix(2e9+100*int64(n), 0).UTC().Format(time.RFC3339), r.IntN(5000), r.IntN(1e5), ports[r.IntN(3)], ports[r.IntN(5)],
			r.IntN(60)-10, r.IntN(80)-30, 30+r.IntN(300), 100+r.IntN(2500))
	}
	return lines
}
