package home

import (
	"crypto/rand"
	"fmt"
	"os"
	"runtime"
)

const proxyTokenFile = "proxy.token"

// ProxyTokenFile returns the file with the token of `weir proxy`, and makes it if there is none.
func (h *Home) ProxyTokenFile() (string, error) {
	path := h.path(proxyTokenFile)
	if !exists(path) {
		if err := writeOnce(path, []byte(rand.Text()+"\n")); err != nil {
			return "", cannotWrite(path, err)
		}
	}
	info, err := os.Stat(path)
	if err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
		err = fmt.Errorf("other users may have read %s; delete it to get a new token, or run chmod 600 on it", path)
	}
	return path, err
}
