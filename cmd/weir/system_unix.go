//go:build unix

package main

import (
	"cmp"
	"fmt"
	"os"
	osuser "os/user"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// unkillable returns f under another descriptor. Go ends a program that writes to a broken pipe
// as descriptor 1 or 2, which is right only for the first: `weir sub | head` ends by it.
func unkillable(f *os.File) *os.File {
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return f
	}
	return os.NewFile(uintptr(fd), f.Name())
}

// An account is a user whom root can act as.
type account struct {
	name     string
	uid, gid int
	groups   []int
}

// otherOwner returns the owner of dir if this is root and that is not, and else nil.
func otherOwner(dir string) *account {
	info, err := os.Stat(dir)
	if err != nil || os.Geteuid() != 0 {
		return nil
	}
	stat := info.Sys().(*syscall.Stat_t)
	if stat.Uid == 0 {
		return nil
	}
	a := &account{name: fmt.Sprint(stat.Uid), uid: int(stat.Uid), gid: int(stat.Gid)}
	known, err := osuser.LookupId(a.name)
	if err != nil {
		return a // a container's user may have only a number
	}
	a.name = known.Username
	if gid, err := strconv.Atoi(known.Gid); err == nil && a.gid == 0 {
		a.gid = gid
	}
	groups, _ := known.GroupIds() // without them it has fewer rights, not more
	for _, group := range groups {
		if gid, err := strconv.Atoi(group); err == nil {
			a.groups = append(a.groups, gid)
		}
	}
	return a
}

// during makes the whole process act as the account while do runs.
func (a *account) during(do func() error) error {
	gid := os.Getegid()
	groups, err := os.Getgroups()
	if err != nil {
		return err
	}
	err = cmp.Or(syscall.Setgroups(a.groups), syscall.Setegid(a.gid), syscall.Seteuid(a.uid))
	if err == nil {
		err = do()
	}
	return cmp.Or(err, syscall.Seteuid(0), syscall.Setegid(gid), syscall.Setgroups(groups))
}

// become gives up being root for good.
func (a *account) become() error {
	return cmp.Or(syscall.Setgroups(a.groups), syscall.Setgid(a.gid), syscall.Setuid(a.uid))
}
