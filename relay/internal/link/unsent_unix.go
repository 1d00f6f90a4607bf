//go:build linux || darwin

package link

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// limitUnsent keeps a slow link's backlog in the outbox, where pings and revocations can
// overtake it, and out of the kernel, which would take megabytes.
func limitUnsent(conn net.Conn) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := socket.SyscallConn(); err == nil {
		// The link works without it.
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 128<<10) })
	}
}
