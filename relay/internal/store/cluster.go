package store

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/safefile"
)

const (
	// clusterKey is the last record that a new cluster writes, and is not sealed.
	clusterKey = "site"
	// fillerKey is a record that only takes up a number. A store of format 1 may have it unsealed.
	fillerKey = "turn"
	// joinedFile marks a home whose store is on a cluster, so that it never starts an empty one.
	joinedFile = "joined"
	// electionTime is how long a start waits for a cluster to find its leaders.
	electionTime = 30 * time.Second
	// answerTime is how long a server has to take a connection or a write.
	answerTime = 2 * time.Second
	minPayload = 1 << 20
)

var errURL = errors.New("the NATS URL cannot be read; write it as nats://HOST:PORT or tls://USER:PASSWORD@HOST:PORT, with commas between several, and %XX for any punctuation in a password")

// Servers are NATS servers outside this process. The fields are those of relay.NATS.
type Servers struct {
	URL               string
	Credentials, NKey string
	CA, Cert, Key     string
	Replicas          int
}

type clusterRecord struct {
	Format int         `json:"format"`
	Relay  identity.ID `json:"relay"`
}

// Join opens the store of the relay with the given key on a cluster. dir is where an embedded one
// would be. The first process to join loads the file backup, or else the store in dir, if it has either.
func Join(c Servers, relay ed25519.PrivateKey, dir, backup string, log *slog.Logger) (_ *Store, err error) {
	s := &Store{replicas: c.Replicas}
	if s.sealer, err = newSealer(relay); err != nil {
		return nil, err
	}
	bus := newBus(s.sealer, log)
	if bus.conn, err = c.connect(bus, log); err != nil {
		return nil, err
	}
	s.Bus, s.lock = bus, &clusterLock{store: s, history: history{records: map[uint64]records.Record{}}}
	s.release = bus.close
	defer func() {
		if err != nil {
			_ = s.Close()
		}
	}()
	if size := bus.conn.MaxPayload(); size < minPayload {
		return nil, fmt.Errorf("the NATS cluster takes messages of at most %d bytes; set max_payload to 1MB, its default, or more", size)
	}
	if err := bus.listen(); err != nil {
		return nil, s.explain("open", err)
	}
	isNew, first := !hasJoined(dir), false
	id := identity.IDOf(relay.Public().(ed25519.PublicKey))
	err = RetryStart(log, func() error {
		if err := s.attach(bus.conn, isNew); err != nil {
			return s.explain("open", err)
		}
		if err := s.openLeases(); err != nil {
			return err
		}
		if version, err := s.checkOwner(id); version == formatVersion || err != nil {
			return err
		} else if version == 0 && !isNew {
			return s.explain("open", jetstream.ErrStreamNotFound)
		}
		filled, err := s.initialise(id, dir, backup, log)
		first = first || filled
		return err
	})
	if err != nil {
		return nil, err
	}
	if !first && isNew && exists(filepath.Join(dir, formatFile)) {
		log.Warn("the NATS cluster already has this relay's store, so the home's own was not loaded; repeat any change that only it had")
	}
	if !first && exists(backup) {
		log.Warn("the NATS cluster already has this relay's store, so the backup's was not loaded")
	}
	if isNew {
		if err := markJoined(dir); err != nil {
			return nil, err
		}
	}
	// The marks of an embedded store, or of one that this has replaced, count other numbers.
	s.marks = filepath.Join(dir, strconv.FormatInt(s.created.UnixNano(), 10)+"-")
	s.lock.history.resume(s.highWaterOf(recordStream))
	if err := RetryStart(log, s.settleCopies); err != nil && s.replicas != 0 {
		return nil, err
	} else if err != nil {
		log.Warn("the streams on NATS keep the copies that they have", "why", err)
	}
	return s, RetryStart(log, s.survey)
}

// RetryStart repeats a step of a start while another process is busy, or a cluster is electing.
func RetryStart(log *slog.Logger, step func() error) error {
	for end, told := time.Now().Add(electionTime), false; ; told = true {
		err := step()
		if errors.Is(err, records.ErrBusy) {
			end = time.Now().Add(electionTime)
		} else if !isOutage(err) && !errors.Is(err, ErrConflict) || time.Now().After(end) {
			return err
		}
		if !told {
			log.Warn("waiting for the store", "why", err)
		}
		time.Sleep(time.Second / 2)
	}
}

func (c Servers) connect(bus *Bus, log *slog.Logger) (*nats.Conn, error) {
	for address := range strings.SplitSeq(c.URL, ",") {
		// The library takes any other, such as https, for nats, and so sends a password in the clear.
		if scheme, _, ok := strings.Cut(strings.TrimSpace(address), "://"); ok && !slices.Contains([]string{"nats", "tls", "ws", "wss"}, scheme) {
			return nil, errURL
		}
	}
	for _, path := range []string{c.Credentials, c.NKey, c.CA, c.Cert, c.Key} { // the library reads each whole
		if info, err := os.Stat(path); err == nil && info.Size() > 8<<20 {
			return nil, fmt.Errorf("%s is larger than 8 MiB; give the --nats flags files of keys and certificates", path)
		}
	}
	options := []nats.Option{
		nats.Name("weir"), nats.NoEcho(), nats.Timeout(answerTime), nats.FlusherTimeout(answerTime),
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3),
		nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(time.Second / 4), nats.NoCallbacksAfterClientClose(),
		nats.ReconnectBufSize(-1), // what cannot be sent now fails now
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			bus.connected.Store(false)
			log.Warn("lost a NATS server, and will try them all", "error", err)
		}),
		nats.ReconnectHandler(func(conn *nats.Conn) {
			bus.connected.Store(true)
			log.Info("reached a NATS server", "address", conn.ConnectedAddr())
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if !errors.Is(err, nats.ErrSlowConsumer) { // the receiver notices what it misses
				log.Error("NATS refused something", "error", err)
			}
		}),
	}
	if c.Credentials != "" {
		options = append(options, nats.UserCredentials(c.Credentials))
	}
	if c.NKey != "" {
		option, err := nats.NkeyOptionFromSeed(c.NKey)
		if err != nil {
			return nil, fmt.Errorf("%w; give --nats-nkey a file with a user's seed", err)
		}
		options = append(options, option)
	}
	if c.CA != "" {
		options = append(options, nats.RootCAs(c.CA))
	}
	if c.Cert != "" || c.Key != "" {
		options = append(options, nats.ClientCert(c.Cert, c.Key))
	}
	bus.connected.Store(true)
	conn, err := nats.Connect(c.URL, options...)
	if _, garbled := errors.AsType[*url.Error](err); garbled { // its text would have any password
		return nil, errURL
	} else if err != nil {
		return nil, fmt.Errorf("cannot connect to NATS: %w; check that it runs, and --nats with its credentials and TLS flags", err)
	}
	return conn, nil
}

// initialise gives empty streams this relay's store, or an older store the present format, unless
// another process does that first. The new record cuts off any process of the older version.
func (s *Store) initialise(relay identity.ID, dir, backup string, log *slog.Logger) (filled bool, _ error) {
	unlock, err := s.Lock(nil)
	defer unlock()
	if err != nil {
		return false, err
	}
	version, err := s.checkOwner(relay)
	if version == formatVersion || err != nil {
		return false, err
	}
	filled = version == 0
	if filled && exists(backup) {
		err = s.restore(backup)
	} else if filled && exists(filepath.Join(dir, formatFile)) {
		err = s.copyEmbedded(dir, log)
	}
	if err != nil {
		return false, err
	}
	text, _ := json.Marshal(clusterRecord{formatVersion, relay}) // a number and an id always encode
	if err := s.lock.write(records.Record{Key: clusterKey, Value: text}, sealer{}); err != nil {
		return filled, err
	}
	_, err = s.checkOwner(relay)
	return filled, err
}

// checkOwner returns the store's format, or 0 if there is no store yet.
func (s *Store) checkOwner(relay identity.ID) (version int, _ error) {
	m, err := s.lastOf(recordPrefix + clusterKey)
	if m == nil {
		return 0, err
	}
	var found clusterRecord
	switch err := json.Unmarshal(m.Data, &found); {
	case err != nil:
		return 0, fmt.Errorf("the record %s on the NATS cluster is damaged: %w; remove the streams weir-*, and restore a backup", clusterKey, err)
	case found.Format > formatVersion:
		return 0, fmt.Errorf("the store on the NATS cluster has format %d, newer than the format %d that this weir reads; upgrade weir", found.Format, formatVersion)
	case found.Relay != relay:
		return 0, fmt.Errorf("this NATS account has the store of the relay %s, and this home's is %s; "+
			"run each process of a cluster with a copy of one home, and give another relay an account of its own", found.Relay, relay)
	}
	if found.Format == formatVersion { // an older record is about to be replaced
		s.created = m.Time
	}
	return max(1, found.Format), nil
}

// checkNotReplaced refuses a store other than the one that was loaded. Its numbers start again, so
// following it would silently pass over changes.
func (s *Store) checkNotReplaced() error {
	if s.created.IsZero() {
		return nil
	}
	m, err := s.lastOf(recordPrefix + clusterKey)
	if err == nil && (m == nil || !m.Time.Equal(s.created)) {
		return s.explain("use", errReplaced)
	}
	return err
}

func hasJoined(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, joinedFile))
	return err == nil
}

func markJoined(dir string) error {
	err := safefile.MkdirAll(dir)
	if err == nil {
		err = safefile.Replace(filepath.Join(dir, joinedFile), []byte("This home's store is on a NATS cluster.\n"))
	}
	if err != nil {
		return explain("mark", dir, err)
	}
	return nil
}
