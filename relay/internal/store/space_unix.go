//go:build linux || darwin || freebsd

package store

import "golang.org/x/sys/unix"

func diskSpace(dir string) (free, total int64) {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil {
		return 0, 0
	}
	//nolint:unconvert // the types differ between systems
	return int64(disk.Bavail) * int64(disk.Bsize), int64(disk.Blocks) * int64(disk.Bsize)
}
