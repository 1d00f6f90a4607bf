package store

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/internal/records"
)

const writerDir = "WEIR_TEST_WRITER_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(writerDir); dir != "" {
		fmt.Fprintln(os.Stderr, writeUntilKilled(dir, os.Args[1]))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// writeUntilKilled prints the number of each round once its writes are confirmed.
func writeUntilKilled(dir, run string) error {
	s, err := Open(dir, quiet)
	for i := 0; err == nil; i++ {
		name := fmt.Sprint(run, ".", i)
		err = errors.Join(
			s.Put("kept."+name, []byte(name)),
			s.Put("gone."+name, nil), s.Delete("gone."+name),
			s.Put("latest", fmt.Appendf(nil, "%-50000d", i)), // large, so that blocks fill and are compacted
			s.Append([]byte(name)),
		)
		if err == nil {
			_, err = fmt.Println(i)
		}
	}
	return err
}

// runAndKill returns how many rounds a writer confirmed before it died.
func runAndKill(t *testing.T, dir string, run int) (rounds int) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, os.Args[0], strconv.Itoa(run))
	cmd.Env, cmd.Stderr = append(os.Environ(), writerDir+"="+dir), &stderr
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	killAt := 1 + rand.N(60)
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if rounds++; rounds == killAt {
			// Besides its purpose, this takes a varying time while the writer goes on.
			if _, err := Open(dir, quiet); !errors.Is(err, ErrInUse) {
				t.Errorf("opening another process's store gives %v", err)
			}
			cancel()
		}
	}
	if err := cmd.Wait(); rounds < killAt || stderr.Len() > 0 {
		t.Fatalf("the writer ended after %d rounds: %v\n%s", rounds, err, &stderr)
	}
	return rounds
}

func TestKillLosesNothingConfirmed(t *testing.T) {
	dir := t.TempDir()
	var confirmed []string
	for run := range 8 {
		rounds := runAndKill(t, dir, run)
		for i := range rounds {
			confirmed = append(confirmed, fmt.Sprint(run, ".", i))
		}
		if run%2 == 0 {
			continue // the next writer recovers from this crash, and then has its own
		}
		s := open(t, dir)
		values, logged := contents(t, s), map[string]bool{}
		entries, err := s.Last(records.MaxAudit)
		check(t, err)
		for _, entry := range entries {
			logged[string(entry)] = true
		}
		for _, name := range confirmed {
			if _, back := values["gone."+name]; back || values["kept."+name] != name || !logged[name] {
				t.Fatalf("round %s: undeleted %v, kept %q, logged %v", name, back, values["kept."+name], logged[name])
			}
		}
		if latest, err := strconv.Atoi(strings.TrimSpace(values["latest"])); err != nil || latest < rounds-1 || latest > rounds {
			t.Fatalf("after %d rounds the latest is %d: %v", rounds, latest, err)
		}
		check(t, s.Close())
	}
}
