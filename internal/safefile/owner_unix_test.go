//go:build unix

package safefile

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

const user = 7460

// folders returns one of a user's, and one of root's that holds a file named secret.
func folders(t *testing.T) (users, roots string) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give files away")
	}
	users, roots = t.TempDir(), t.TempDir()
	must(t, os.Chown(users, user, user))
	must(t, os.WriteFile(filepath.Join(roots, "secret"), nil, 0o600))
	return users, roots
}

func belongsTo(t *testing.T, want uint32, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		info, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
		if got := ownerOf(info); got.Uid != want || got.Gid != want {
			t.Errorf("%s belongs to %d:%d, want %d", name, got.Uid, got.Gid, want)
		}
	}
}

func TestWhatRootMakesBelongsToTheFoldersOwner(t *testing.T) {
	dir, _ := folders(t)
	must(t, WriteNew(filepath.Join(dir, "a/b/new"), nil))
	must(t, Replace(filepath.Join(dir, "replaced"), nil))
	_, err := NewLock(filepath.Join(dir, "lock"))
	must(t, err)
	must(t, os.MkdirAll(filepath.Join(dir, "left/behind"), 0o700))
	must(t, Give(filepath.Join(dir, "left")))
	belongsTo(t, user, dir, "a", "a/b", "a/b/new", "replaced", "lock", "left", "left/behind")
}

func TestARootThatMayNotGiveFilesAwayKeepsThem(t *testing.T) {
	users, roots := folders(t)
	dir, err := OpenFolder(users)
	must(t, err)
	defer dir.Close()
	file, err := os.Stat(filepath.Join(roots, "secret"))
	must(t, err)
	for refusal, fails := range map[syscall.Errno]bool{syscall.EPERM: false, syscall.EINVAL: false, syscall.EIO: true} {
		if err := chownTo(dir, file, func(int, int) error { return refusal }); (err != nil) != fails {
			t.Errorf("after %q: %v", refusal, err)
		}
	}
}

func TestAUsersLinksLeadRootNowhereElse(t *testing.T) {
	dir, roots := folders(t)
	link := func(name, target string) string {
		path := filepath.Join(dir, name)
		must(t, os.Symlink(filepath.Join(roots, target), path))
		must(t, os.Lchown(path, user, user))
		return path
	}
	if err := WriteNew(filepath.Join(link("folder", "."), "below/new"), nil); err == nil {
		t.Error("root wrote through the link to a folder")
	}
	must(t, Replace(link("replaced", "secret"), []byte("text")))
	for _, path := range []string{link("lock", "secret"), link("dangling", "new")} {
		lock, err := NewLock(path)
		must(t, err)
		_, _ = lock.TryLock()
		lock.Close()
	}
	must(t, os.Link(filepath.Join(roots, "secret"), filepath.Join(dir, "hard")))
	for _, name := range []string{"folder", "lock", "hard"} {
		must(t, Give(filepath.Join(dir, name)))
	}

	belongsTo(t, 0, roots, ".", "secret")
	entries, _ := os.ReadDir(roots)
	if text, _ := os.ReadFile(filepath.Join(roots, "secret")); len(entries) != 1 || len(text) > 0 {
		t.Errorf("root's folder holds %v, and its file %q", entries, text)
	}
}
