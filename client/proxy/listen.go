package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/safefile"
)

// An Address is a loopback port or a Unix socket.
type Address struct{ network, address string }

// ParseAddress reads HOST:PORT or unix:PATH.
func ParseAddress(text string) (Address, error) {
	if path, ok := strings.CutPrefix(text, "unix:"); ok {
		if path == "" || path[0] == '@' { // an abstract socket has no permissions
			return Address{}, fmt.Errorf("%q names no file; write it like unix:/run/weir/proxy.sock", text)
		}
		return Address{"unix", path}, nil
	}
	host, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return Address{}, fmt.Errorf("%q is neither HOST:PORT nor unix:PATH; write it like 127.0.0.1:7462", text)
	}
	if !admin.IsLoopback(host) {
		return Address{}, fmt.Errorf("%q is not on loopback, and the proxy speaks plain HTTP; use 127.0.0.1:%s or unix:PATH, and run a proxy on each machine", text, port)
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1" // whatever a resolver says
	}
	return Address{"tcp", net.JoinHostPort(host, port)}, nil
}

// Listen opens the address. A socket is for its owner alone, and replaces one that
// a killed proxy left behind.
func (a Address) Listen() (net.Listener, error) {
	if a.network == "unix" && isStale(a.address) {
		os.Remove(a.address)
	}
	ln, err := net.Listen(a.network, a.address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	if a.network == "unix" {
		// Whoever connects before this still needs the token.
		if err := cmp.Or(os.Chmod(a.address, 0o600), safefile.Give(a.address)); err != nil {
			return nil, errors.Join(err, ln.Close())
		}
	}
	return ln, nil
}

func isStale(path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
