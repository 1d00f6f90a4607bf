//go:build !unix

package main

import (
	"errors"
	"os"
)

// Windows has neither SIGPIPE nor root.

func unkillable(f *os.File) *os.File { return f }

type account struct{ name string }

func otherOwner(string) *account { return nil }

func (*account) during(func() error) error { return errors.ErrUnsupported }

func (*account) become() error { return errors.ErrUnsupported }
