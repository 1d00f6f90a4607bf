package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/weir-relay/weir/bench/internal/mqtt"
	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/relay"
)

// The two servers of the MQTT cases.
const (
	mqttRelay = "weir-mqtt"
	mosquitto = "mosquitto"
)

// An mqttServer keeps its address and its folder when it is started again.
type mqttServer struct {
	mqttProgram
	address string
	tls     *tls.Config
}

type mqttProgram interface {
	start() error
	stop() error
	memory() (bytes float64, _ error)
	// admit lets devices publish and read the type. A wide grant lets them read all of it.
	admit(logins []mqtt.Login, wide bool) error
}

// againstMQTT makes a trial that has a new server, with an empty store, to itself.
func (b *bench) againstMQTT(kind string, run func(*mqttServer) ([]float64, error)) trial {
	return func() (figures []float64, _ error) {
		dir := filepath.Join(b.org.Dir, kind)
		defer os.RemoveAll(dir)
		s, err := b.newMQTTServer(kind, dir)
		if err == nil {
			err = s.start()
		}
		if err != nil {
			return nil, err
		}
		err = profile(b.profiles, kind+"-clients", func() (err error) {
			figures, err = run(s)
			return err
		})
		if err = errors.Join(err, s.stop()); err != nil {
			return nil, fmt.Errorf("%s: %w", kind, err)
		}
		return figures, nil
	}
}

func (b *bench) newMQTTServer(kind, dir string) (*mqttServer, error) {
	certificate := filepath.Join(b.org.Dir, certificateFile)
	text, err := os.ReadFile(certificate)
	if err != nil {
		return nil, err
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer ln.Close()
	// Go would agree on a costlier key exchange with weir than Mosquitto and devices have.
	s := &mqttServer{address: ln.Addr().String(), tls: &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS13, CurvePreferences: []tls.CurveID{tls.X25519}}}
	s.tls.RootCAs.AppendCertsFromPEM(text)
	if kind == mosquitto {
		s.mqttProgram, err = newMosquitto(b, dir, ln.Addr().(*net.TCPAddr), certificate)
		return s, err
	}
	h, err := home.Init(dir, home.InitOptions{})
	s.mqttProgram = &weirProgram{b: b, home: h, address: s.address}
	return s, err
}

func (s *mqttServer) dial(ctx context.Context, login mqtt.Login, persistent bool) (_ *mqtt.Conn, resumed bool, _ error) {
	return mqtt.Dial(ctx, s.address, s.tls, login, persistent)
}

func newLogins(prefix string, count int) (logins []mqtt.Login) {
	for n := range count {
		password, _ := admin.NewPassword()
		logins = append(logins, mqtt.Login{Name: fmt.Sprint(prefix, "-", n), Password: password})
	}
	return logins
}

func serveMQTT(dir, address string) error {
	ln, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return serveRelay(relay.Config{Home: filepath.Join(dir, mqttRelay), MQTT: ln, TLSCert: filepath.Join(dir, certificateFile)}, usualPolicy)
}

type weirProgram struct {
	b       *bench
	home    *home.Home
	address string
	server  *server // nil after a start that failed
}

func (w *weirProgram) start() (err error) {
	w.server, err = w.b.start(mqttRelay, w.address)
	return err
}

func (w *weirProgram) stop() error {
	if w.server == nil {
		return nil
	}
	return w.server.stop()
}

func (w *weirProgram) memory() (float64, error) { return w.server.ask("memory") }

func (w *weirProgram) admit(logins []mqtt.Login, wide bool) error {
	operator, err := w.home.Identity()
	if err != nil {
		return err
	}
	terms := admin.Terms{
		Publish: []string{eventType}, Subscribe: []string{eventType}, Wide: wide,
		Rate: largeAllowance.Events, ByteRate: largeAllowance.Bytes, TTL: admin.Seconds((24 * time.Hour).Seconds()),
	}
	return w.b.callAs(w.server, operator, func(conn *adminclient.Conn) error {
		for some := range slices.Chunk(logins, admin.MaxNewDevices) {
			request := admin.NewDevices{Terms: terms}
			for _, login := range some {
				hash := admin.PasswordHash([]byte(login.Password))
				request.Devices = append(request.Devices, admin.DevicePassword{Name: login.Name, Hash: hash[:]})
			}
			// One that is not added fails when it connects.
			if _, err := adminclient.Do(w.b.ctx, conn, admin.DeviceAdd, request); err != nil {
				return err
			}
		}
		return nil
	})
}

// mosquittoSettings lift the limits at which Mosquitto would drop messages or wait for acks. It checks
// no password and no grant, and writes its store only when it stops.
const mosquittoSettings = `listener %d %s
certfile %s
keyfile %[3]s
user %s
allow_anonymous true
set_tcp_nodelay true
max_queued_messages 0
max_inflight_messages 0
persistence true
persistence_location %s/
log_type error
`

type mosquittoProgram struct {
	b                       *bench
	path, settings, address string
	cmd                     *exec.Cmd // nil while it is stopped
}

func newMosquitto(b *bench, dir string, address *net.TCPAddr, certificate string) (*mosquittoProgram, error) {
	path, err := exec.LookPath(mosquitto)
	if err != nil {
		path, err = exec.LookPath("/usr/sbin/" + mosquitto)
	}
	if err != nil {
		return nil, errors.New("the MQTT cases need Mosquitto; install it with: apt-get install mosquitto")
	}
	self, err := user.Current()
	if err != nil {
		return nil, err
	}
	m := &mosquittoProgram{b: b, path: path, settings: filepath.Join(dir, "mosquitto.conf"), address: address.String()}
	text := fmt.Appendf(nil, mosquittoSettings, address.Port, address.IP, certificate, self.Username, dir)
	return m, errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(m.settings, text, 0o600))
}

func (m *mosquittoProgram) start() error {
	// Go raises its own limit of open files, and not that of a child.
	cmd := exec.Command("sh", "-c", `ulimit -n "$(ulimit -Hn)"; exec "$0" -c "$1"`, m.path, m.settings)
	if err := cmd.Start(); err != nil {
		return err
	}
	m.cmd = cmd
	for began := time.Now(); time.Since(began) < mqtt.Patience && async.Sleep(m.b.ctx, 10*time.Millisecond); {
		if probe, err := net.Dial("tcp", m.address); err == nil {
			return probe.Close()
		}
	}
	return errors.Join(fmt.Errorf("%s did not start", m.path), m.stop())
}

func (m *mosquittoProgram) stop() error {
	cmd := m.cmd
	if cmd == nil {
		return nil
	}
	m.cmd = nil
	return errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait())
}

func (m *mosquittoProgram) memory() (float64, error) {
	bytes, err := residentMemoryOf(fmt.Sprint(m.cmd.Process.Pid))
	return float64(bytes), err
}

func (*mosquittoProgram) admit([]mqtt.Login, bool) error { return nil }
