//go:build !linux && !darwin && !freebsd && !windows

package store

func diskSpace(string) (free, total int64) { return 0, 0 }
