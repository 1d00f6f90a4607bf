package safefile

import (
	"cmp"
	"os"
	"path/filepath"
)

// Append returns once an existing file has data at its end, on disk. A crash may leave a part of it.
func Append(path string, data []byte) error {
	dir, err := OpenFolder(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	f, err := dir.OpenFile(filepath.Base(path), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return about(path, err)
	}
	_, err = f.Write(data)
	return cmp.Or(err, f.Sync(), f.Close())
}
