package home

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"
)

const systemdCredential = "weir-age-identity"

// An identitySource is a file of age identities.
type identitySource struct {
	path      string
	isDefault bool
}

// AgeIdentityFile returns the path of the age identity that l opens keys with. It may not exist.
func (l Lock) AgeIdentityFile() (string, error) {
	source, err := l.source()
	return source.path, err
}

func (l Lock) source() (identitySource, error) {
	if path := cmp.Or(l.AgeIdentity, os.Getenv("WEIR_AGE_IDENTITY")); path != "" {
		// Other errors name the path, and would put this one in a log.
		if strings.Contains(path, "AGE-SECRET-KEY-") {
			return identitySource{}, errors.New("the age identity was given as a secret key; put it in a file and give the file's name")
		}
		return identitySource{path: path}, nil
	}
	if dir := os.Getenv("CREDENTIALS_DIRECTORY"); dir != "" {
		path := filepath.Join(dir, systemdCredential)
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return identitySource{path: path}, nil
		}
	}
	config, err := os.UserConfigDir()
	if err != nil {
		return identitySource{}, fmt.Errorf("cannot find the default age identity: %w; give one with --age-identity", err)
	}
	return identitySource{path: filepath.Join(config, "weir", "age-identity.txt"), isDefault: true}, nil
}

func (s identitySource) read() ([]age.Identity, error) {
	text, err := readText(s.path)
	if s.isDefault && errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no age identity in %s; give the one that the home was made for with --age-identity, or have a home issued with --recipient", s.path)
	} else if err != nil {
		return nil, fmt.Errorf("reading the age identity: %w; name a readable file with --age-identity", err)
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
	}
	identities, err := age.ParseIdentities(strings.NewReader(strings.Join(lines, "\n")))
	if err != nil {
		return nil, fmt.Errorf("%s is not an age identity file: %w; use one from `age-keygen`, with an AGE-SECRET-KEY line", s.path, err)
	}
	return identities, nil
}

// create makes the identity unless it exists.
func (s identitySource) create() error {
	if _, err := os.Stat(s.path); !errors.Is(err, fs.ErrNotExist) {
		return nil // reading it shows any other fault
	}
	id, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	text := fmt.Sprintf("# This opens the keys in your weir homes. Keep a copy, apart from them.\n# public key: %s\n%s\n", id.Recipient(), id)
	return writeOnce(s.path, []byte(text))
}
