//go:build !linux && !darwin

package link

import "net"

func limitUnsent(net.Conn) {}
