//go:build unix

package safefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

func ownerOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

// IsOwn reports whether what is at path belongs to the user of this process.
func IsOwn(path string) bool {
	info, err := os.Stat(path)
	return err == nil && int(ownerOf(info).Uid) == os.Geteuid()
}

// OpenFolder opens a folder to write in. For root it follows a user's symbolic link only to a folder of
// that user, who could otherwise have root write anywhere.
func OpenFolder(path string) (*os.Root, error) {
	path = filepath.Clean(path)
	if os.Geteuid() != 0 || path == filepath.Dir(path) || filepath.Base(path) == ".." {
		return os.OpenRoot(path)
	}
	parent, err := OpenFolder(filepath.Dir(path))
	if errors.Is(err, fs.ErrPermission) {
		return os.OpenRoot(path) // on a network share, root may have no more rights than anyone
	} else if err != nil {
		return nil, err
	}
	defer parent.Close()
	link, err := parent.Lstat(filepath.Base(path))
	if err != nil || link.Mode()&fs.ModeSymlink == 0 {
		dir, err := parent.OpenRoot(filepath.Base(path))
		return dir, about(path, err)
	}
	dir, err := os.OpenRoot(path)
	if err != nil || ownerOf(link).Uid == 0 {
		return dir, err
	}
	if target, err := dir.Stat("."); err != nil || ownerOf(target).Uid != ownerOf(link).Uid {
		dir.Close()
		return nil, fmt.Errorf("root does not write through %s, which is a user's link to a folder of another; run this as that user, or name the folder itself", path)
	}
	return dir, nil
}

func give(dir *os.Root, f *os.File) error {
	if os.Geteuid() != 0 {
		return nil
	}
	file, err := f.Stat()
	if err != nil {
		return err
	}
	return chownTo(dir, file, f.Chown)
}

// chownTo hands a file of root's to the owner of dir, unless that is a shared folder like /tmp.
// A file with a second name may be one from elsewhere, which the owner has linked in.
func chownTo(dir *os.Root, file fs.FileInfo, chown func(uid, gid int) error) error {
	folder, err := dir.Stat(".")
	if err != nil {
		return err
	}
	to, from := ownerOf(folder), ownerOf(file)
	if to.Uid == 0 || from.Uid != 0 || folder.Mode()&fs.ModeSticky != 0 || !file.IsDir() && from.Nlink > 1 {
		return nil
	}
	err = chown(int(to.Uid), int(to.Gid))
	// A container's root may lack the right, or not know the user, and some file systems have no owners.
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// giveByName passes over all but plain files, folders and sockets, and follows no link.
func giveByName(dir *os.Root, name string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	named, err := dir.Lstat(name)
	if err != nil || ownerOf(named).Uid != 0 || named.Mode().Type()&^(fs.ModeDir|fs.ModeSocket) != 0 {
		return err
	}
	if named.Mode().Type() == fs.ModeSocket { // which cannot be opened
		return chownTo(dir, named, func(uid, gid int) error { return dir.Lchown(name, uid, gid) })
	}
	f, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if opened, err := f.Stat(); err != nil || !os.SameFile(named, opened) {
		return err
	}
	return give(dir, f)
}

// Give hands what root has at path, and below it, to the owner of the folder that it lies in.
// It does nothing for another user, or if there is nothing at path.
func Give(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	dir, err := OpenFolder(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if folder, err := dir.Stat("."); err != nil || ownerOf(folder).Uid == 0 {
		return err
	}
	return about(path, giveTree(dir, filepath.Base(path)))
}

func giveTree(dir *os.Root, name string) error {
	info, err := dir.Lstat(name)
	if err == nil {
		err = giveByName(dir, name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || !info.IsDir() {
		return err
	}
	below, err := dir.OpenRoot(name)
	if err != nil {
		return err
	}
	defer below.Close()
	entries, err := fs.ReadDir(below.FS(), ".")
	for _, entry := range entries {
		err = errors.Join(err, giveTree(below, entry.Name()))
	}
	return err
}

// OwnerMayRead reports false if this is root, and the owner of folder may have linked to file
// only to have root read it.
func OwnerMayRead(folder, file fs.FileInfo) bool {
	user, of := ownerOf(folder), ownerOf(file)
	return os.Geteuid() != 0 || user.Uid == 0 || of.Uid == user.Uid || of.Gid == user.Gid && file.Mode()&0o040 != 0 || file.Mode()&0o004 != 0
}
