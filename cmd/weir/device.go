package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/relay"
)

func deviceCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "device",
		Short: "Give passwords to devices that speak MQTT or HTTPS",
		Long: `A device logs in with a name and a password, and the relay keeps its key and signs for it.
In all else it is an identity like any other: see "weir ids", "grant", "revoke", "ban" and "why".
In a relay's own home these commands also work while the relay is stopped.`,
		Example: "  weir device add gauge-7 --publish tide\n  weir device reset gauge-7\n  weir device list",
	}
	cmd.AddCommand(deviceAddCommand(g), deviceResetCommand(g), deviceListCommand(g))
	return cmd
}

func deviceResetCommand(g *globals) *cobra.Command {
	return withDevices(g, &cobra.Command{
		Use:     "reset NAME",
		Short:   "Print a new password for a device, and end its connections",
		Long:    "Print a new password for a device, and end the connections that were made with the old one.\nIts id, grants and any penalties stay.",
		Example: "  weir device reset gauge-7",
	}, func(s *deviceSession, args []string) error {
		password, hash := admin.NewPassword()
		done, err := s.reset(admin.DevicePassword{Name: args[0], Hash: hash})
		if len(done) == 0 {
			return cmp.Or(err, errNoDevice)
		}
		note("The old password of %q no longer works. The new one is shown only now.", done[0].Name)
		return printResult(g, deviceLogin{done[0].Name, done[0].ID, password}, password)
	})
}

func deviceListCommand(g *globals) *cobra.Command {
	return withDevices(g, &cobra.Command{
		Use:     "list",
		Short:   "List the devices whose keys the relay holds",
		Example: "  weir device list\n  weir device list --json",
	}, func(s *deviceSession, _ []string) error {
		devices, err := s.list()
		if err != nil {
			return err
		}
		return printTable(g, devices, "NAME STATE KIND ID LAST-SEEN GRANTS", func(h admin.Holder) []string {
			return []string{h.Name, h.State, kindOf(h), h.ID.String(), lastSeen(h.LastSeen, h.Connected), grantsOf(h)}
		})
	})
}

var errNoDevice = errors.New("the relay's answer lacks a device; check that it runs this version of weir")

// A deviceLogin is what --json prints of a device with a new password.
type deviceLogin struct {
	Name     string      `json:"name"`
	ID       identity.ID `json:"id"`
	Password string      `json:"password"`
}

// A deviceSession makes calls about devices: to the relay, or to its store while it is stopped.
type deviceSession struct {
	*session
	stopped *relay.Stopped // nil if the relay is to answer
}

func withDevices(g *globals, cmd *cobra.Command, run func(*deviceSession, []string) error) *cobra.Command {
	return withSession(g, cmd, func(s *session, args []string) error {
		if !s.hasStoppedRelay() || cmd.Flags().Changed("token") {
			return run(&deviceSession{session: s}, args)
		}
		stopped, err := relay.OpenStopped(s.home, stderr.detach(false, slog.LevelWarn))
		if errors.Is(err, relay.ErrStoreInUse) {
			return run(&deviceSession{session: s}, args)
		} else if err != nil {
			return fmt.Errorf("the relay is not running, and its store cannot be used without it; start it with `weir relay`: %w", err)
		}
		err = run(&deviceSession{s, stopped}, args)
		return cmp.Or(err, stopped.Close())
	})
}

// hasStoppedRelay reports whether the relay that s would call is this home's own, has its store there, and is not running.
func (s *session) hasStoppedRelay() bool {
	h, run := s.home, s.home.LastRun()
	named, _ := s.relayAddress("")
	return named == "" && h.Settings().Relay == "" && h.Settings().Serve.NATS == "" && !run.Cluster &&
		h.HasIssuer() && h.Credential().Has(identity.RoleAdmin) && !h.Running()
}

func (s *deviceSession) add(request admin.NewDevices) ([]admin.AddedDevice, error) {
	if s.stopped != nil {
		return s.stopped.AddDevices(request)
	}
	return call(s.session, admin.DeviceAdd, request)
}

func (s *deviceSession) reset(request admin.DevicePassword) ([]admin.AddedDevice, error) {
	if s.stopped != nil {
		return s.stopped.ResetDevice(request)
	}
	return call(s.session, admin.DeviceReset, request)
}

func (s *deviceSession) list() ([]admin.Holder, error) {
	if s.stopped != nil {
		return s.stopped.Devices(), nil
	}
	return call(s.session, admin.Devices, admin.None{})
}
