// Command weir runs a relay, issues credentials, and publishes and subscribes.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/wire"
)

// Exit statuses.
const (
	exitFailed  = 1
	exitUsage   = 2
	exitRefused = 3
)

// A badInput is a fault in the command line or in a file that it names.
type badInput struct{ error }

func (e badInput) Unwrap() error { return e.error }

func badInputf(format string, args ...any) error { return badInput{fmt.Errorf(format, args...)} }

// A summaryError sums up faults that were printed one by one.
type summaryError struct {
	status  int
	summary string
}

func (e summaryError) Error() string { return e.summary }

func main() {
	root, started := newRoot()
	cmd, err := root.ExecuteC()
	if err == nil {
		exit(0)
	}
	if _, ok := errors.AsType[*wire.Refusal](err); ok {
		note("weir: %s", printable(err.Error()))
	} else {
		note("weir: %v", err)
	}
	if syntax, ok := errors.AsType[*filter.SyntaxError](err); ok {
		note("%s", syntax.Caret())
	}
	if errors.Is(err, home.ErrNoHome) {
		note("If you were sent a token, `weir enroll TOKEN` makes your home.")
	}
	if !*started {
		if !cmd.HasSubCommands() {
			note("Usage: %s", cmd.UseLine())
		}
		note("Run `%s --help` for examples.", cmd.CommandPath())
		exit(exitUsage)
	}
	exit(exitStatus(err))
}

func exitStatus(err error) int {
	if reported, ok := errors.AsType[summaryError](err); ok {
		return reported.status
	}
	if _, ok := errors.AsType[badInput](err); ok {
		return exitUsage
	}
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok {
		if refusal.Reason == wire.Invalid {
			return exitUsage
		}
		return exitRefused
	}
	if _, ok := errors.AsType[*client.Refusal](err); ok {
		return exitRefused
	}
	return exitFailed
}

// buildCommands are added by build tags.
var buildCommands []*cobra.Command

// newRoot also returns a flag that is set once the command line has been accepted.
func newRoot() (*cobra.Command, *bool) {
	g, started := new(globals), new(bool)
	root := &cobra.Command{
		Use:   "weir",
		Short: "An anti-spam publish/subscribe relay in which every event is signed",
		Long: `weir is an event bus that can be opened to parties you do not fully trust.

Data goes to standard output and everything else to standard error.
Exit status: 0 done, 1 failed, 2 wrong usage or bad input, 3 refused.`,
		Example: `  weir up
  weir sub quake 'mag >= 4.5'
  echo '{"mag": 5.1}' | weir pub quake`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := cmd.ValidateRequiredFlags()
			*started = err == nil
			return err
		},
	}
	g.register(root)
	addGroup(root, "Start here", demoCommand(g), upCommand(g), enrollCommand(g))
	addGroup(root, "Publish and subscribe", pubCommand(g), subCommand(g), getCommand(g), proxyCommand(g), verifyCommand(g), matchCommand(g), typeCommand(g))
	addGroup(root, "Look after a home", idCommand(g), doctorCommand(g), renewCommand(g), rotateCommand(g), rootKeyCommand(g), backupCommand(g), restoreCommand(g))
	addGroup(root, "Run a relay", initCommand(g), relayCommand(g), policyCommand(g), statusCommand(g), consoleCommand(g),
		peersCommand(g), routesCommand(g), auditCommand(g), benchCommand(g))
	addGroup(root, "Let others in", inviteCommand(g), invitesCommand(g), issueCommand(g), deviceCommand(g), idsCommand(g), grantCommand(g), revokeCommand(g), trustCommand(g))
	addGroup(root, "Deal with abuse", spamCommand(g), refusalsCommand(g), whyCommand(g), banCommand(g), unbanCommand(g), allowCommand(g), listCommand(g))
	root.AddCommand(versionCommand(g))
	root.AddCommand(buildCommands...)
	addDefaults(root)
	completeHelp(root)
	root.SetFlagErrorFunc(explainFlagError)
	return root, started
}

var (
	stopSignals    = []os.Signal{os.Interrupt, syscall.SIGTERM}
	errInterrupted = errors.New("interrupted")
)

// untilSignal is for the commands that have something to finish when they are told
// to stop. A second signal ends the program at once, as the first does elsewhere.
// From here on no reader of stderr holds the command up, nor one of stdout after the signal.
func untilSignal() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals...)
	context.AfterFunc(ctx, stop)
	stderr.detach(false, slog.LevelInfo)
	stdout = &gracedWriter{ctx: ctx, out: os.Stdout}
	return ctx
}
