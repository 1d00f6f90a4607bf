// Package external finds the installed programs that tests run.
package external

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of one. Without it the test is skipped, or fails if the CI
// environment variable is set.
func Program(t testing.TB, program, debianPackage string) string {
	t.Helper()
	// An ordinary user's PATH lacks /usr/sbin.
	for _, name := range []string{program, "/usr/sbin/" + program} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	missing := "this test needs " + program + "; install it with: apt-get install " + debianPackage
	if os.Getenv("CI") != "" {
		t.Fatal(missing)
	}
	t.Skip(missing)
	return ""
}
