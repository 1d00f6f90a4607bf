package relay

import (
	"errors"
	"log/slog"
	"net/netip"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/safefile"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/devices"
	"github.com/weir-relay/weir/relay/internal/store"
)

// ErrStoreInUse is wrapped by the error of opening a store that a relay has open.
var ErrStoreInUse = store.ErrInUse

// Stopped is the devices of a relay that is not running, opened in the name of its home's admin. A relay
// that starts meanwhile waits for [Stopped.Close]. It is for `weir device`, and may change in any release.
type Stopped struct {
	home      *home.Home
	lock      *flock.Flock
	db        *records.DB
	authority *authority.Authority
	devices   *devices.Table
}

// stoppedLock returns the file that is locked while a command has the home's store open.
func stoppedLock(h *home.Home) string { return h.StoreDir() + ".lock" }

// OpenStopped opens a home's embedded store, once no other command has it.
func OpenStopped(h *home.Home, log *slog.Logger) (*Stopped, error) {
	lock, err := safefile.NewLock(stoppedLock(h))
	if err == nil {
		err = lock.Lock()
	}
	if err != nil {
		return nil, err
	}
	s := &Stopped{home: h, lock: lock}
	if err := s.open(log); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return s, nil
}

func (s *Stopped) open(log *slog.Logger) error {
	backing, err := store.OpenHome(s.home, store.Servers{}, log)
	if err != nil {
		return err
	}
	if s.db, err = records.Open(backing, log); err != nil {
		return errors.Join(err, backing.Close())
	}
	defer s.db.Started()
	// The policy bears only on enrolments, and nobody is connected.
	s.authority, err = authority.New(time.Now(), authority.Setup{Home: s.home, Records: s.db, Policy: async.NewPointer(policies.Default()), Log: log, Changed: func() {}})
	if err == nil {
		s.devices, err = devices.New(devices.Setup{Home: s.home, Authority: s.authority, Records: s.db, Changed: func() {}})
	}
	if err != nil {
		return errors.Join(err, s.db.Close())
	}
	return nil
}

// openAfterCommands waits for any command that has the home's store open.
func openAfterCommands(open storeOpener, h *home.Home, servers store.Servers, log *slog.Logger) (*store.Store, error) {
	s, err := open(h, servers, log)
	if _, unused := os.Stat(stoppedLock(h)); !errors.Is(err, store.ErrInUse) || unused != nil {
		return s, err
	}
	lock := flock.New(stoppedLock(h), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	if lock.RLock() != nil {
		return nil, err
	}
	return open(h, servers, log)
}

func (s *Stopped) caller() admin.Caller {
	return admin.Caller{Credential: s.home.Credential(), Addr: netip.AddrFrom4([4]byte{127, 0, 0, 1}), Now: time.Now()}
}

// AddDevices is the call [admin.DeviceAdd], without a token.
func (s *Stopped) AddDevices(request admin.NewDevices) ([]admin.AddedDevice, error) {
	request.Token = ""
	return orError(s.devices.Add(s.caller(), request))
}

// ResetDevice is the call [admin.DeviceReset].
func (s *Stopped) ResetDevice(request admin.DevicePassword) ([]admin.AddedDevice, error) {
	return orError(s.devices.Reset(s.caller(), request))
}

// Devices is the call [admin.Devices].
func (s *Stopped) Devices() []admin.Holder { return s.devices.List(time.Now()) }

func orError(added []admin.AddedDevice, r *wire.Refusal) ([]admin.AddedDevice, error) {
	if r != nil {
		return nil, r
	}
	return added, nil
}

// Close releases the store.
func (s *Stopped) Close() error {
	s.authority.Flush()
	return errors.Join(s.db.Close(), s.lock.Close())
}
