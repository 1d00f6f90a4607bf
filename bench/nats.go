package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	voi "github.com/oasisprotocol/curve25519-voi/primitives/ed25519"

	"github.com/weir-relay/weir/event"
)

const certificateFile = "nats.pem"

// writeCertificate makes nats-server's certificate and key, in one file.
func writeCertificate(dir string) error {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		return err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})...)
	return os.WriteFile(filepath.Join(dir, certificateFile), text, 0o600)
}

// serveNATS has JetStream if it is given a folder for that.
func serveNATS(dir string, options natsserver.Options) error {
	path := filepath.Join(dir, certificateFile)
	cert, err := tls.LoadX509KeyPair(path, path)
	if err != nil {
		return err
	}
	options.Host, options.Port, options.TLSTimeout = "127.0.0.1", natsserver.RANDOM_PORT, 10
	options.NoLog, options.NoSigs, options.SyncAlways = true, true, true
	options.TLSConfig = &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS13}
	s, err := natsserver.NewServer(&options)
	if err != nil {
		return err
	}
	s.Start()
	defer s.Shutdown()
	if !s.ReadyForConnections(10 * time.Second) {
		return errors.New("nats-server did not get ready")
	}
	return answer(s.Addr())
}

// A natsBus is a load.Bus. If signed is set, each message is its publisher's number,
// the event and a signature, which the subscriber verifies with an expanded key.
type natsBus struct {
	address, dir string
	signed       bool

	conns     []*nats.Conn
	keys      []*voi.ExpandedPublicKey
	receiving sync.WaitGroup
}

func (n *natsBus) connect(options ...nats.Option) (*nats.Conn, error) {
	options = append(options, nats.RootCAs(filepath.Join(n.dir, certificateFile)), nats.NoReconnect(), nats.Timeout(10*time.Second))
	return nats.Connect("tls://"+n.address, options...)
}

// natsWriteBuffer makes NATS a little quicker than its default of 32 KiB does.
const natsWriteBuffer = 256 << 10

func (n *natsBus) Publisher(context.Context) (func(event.Event) error, error) {
	conn, err := n.connect(nats.WriteBufferSize(natsWriteBuffer))
	if err != nil {
		return nil, err
	}
	n.conns = append(n.conns, conn)
	if !n.signed {
		return func(e event.Event) error { return conn.Publish("r", e.Bytes()) }, nil
	}
	public, key, err := voi.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	expanded, err := voi.NewExpandedPublicKey(public)
	message := []byte{byte(len(n.keys))}
	n.keys = append(n.keys, expanded)
	return func(e event.Event) error {
		message = append(append(message[:1], e.Bytes()...), voi.Sign(key, e.Bytes())...)
		return conn.Publish("r", message)
	}, err
}

func (n *natsBus) Subscribe(_ context.Context, deliver func([]byte), fail func(error)) error {
	conn, err := n.connect(nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { fail(err) }))
	if err != nil {
		return err
	}
	n.conns = append(n.conns, conn)
	handle := func(m *nats.Msg) { deliver(m.Data) }
	if n.signed {
		handle = func(m *nats.Msg) {
			end := len(m.Data) - voi.SignatureSize
			if !voi.VerifyExpanded(n.keys[m.Data[0]], m.Data[1:end], m.Data[end:]) {
				fail(errors.New("a signature did not verify"))
			}
			deliver(m.Data[1:end])
		}
	}
	sub, err := conn.Subscribe("r", handle)
	if err != nil {
		return err
	}
	n.receiving.Add(1)
	sub.SetClosedHandler(func(string) { n.receiving.Done() })
	return errors.Join(sub.SetPendingLimits(-1, -1), conn.Flush())
}

func (n *natsBus) Close() {
	for _, conn := range n.conns {
		conn.Close()
	}
	n.receiving.Wait()
}
