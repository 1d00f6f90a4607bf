package store

import "golang.org/x/sys/windows"

func diskSpace(dir string) (free, total int64) {
	var available, size uint64
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil || windows.GetDiskFreeSpaceEx(name, &available, &size, nil) != nil {
		return 0, 0
	}
	return int64(available), int64(size)
}
